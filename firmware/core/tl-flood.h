/* Spreading a command to every node by Trickle, as in control/node/flood.py. */
#ifndef TL_FLOOD_H_
#define TL_FLOOD_H_

#include "tl-wire.h"

#define TL_MAX_SPREADING 8
#define TL_MAX_SEEN 32

/* When one node passes one message on. All zeros is past its last interval. */
struct tl_trickle {
  uint8_t left, copies;
  uint16_t length;
  uint32_t key, begins, send_at;
};

struct tl_spreading {
  struct tl_writer message;
  struct tl_trickle trickle; /* whose key is the message's checksum */
};

/* All zeros is an empty state. */
struct tl_flood {
  struct tl_spreading spreading[TL_MAX_SPREADING];
  uint32_t seen[TL_MAX_SEEN]; /* checksums, newest first */
  uint8_t spreading_count, seen_count;
};

void tl_trickle_start(struct tl_trickle *trickle, uint16_t address, uint32_t key, uint32_t asn, uint16_t first_slots,
                      uint8_t intervals);
/* A neighbour has sent a copy. */
void tl_trickle_hear(struct tl_trickle *trickle, uint32_t asn);
uint32_t tl_trickle_poll_at(const struct tl_trickle *trickle);
/* Whether to broadcast the message now. */
bool tl_trickle_poll(struct tl_trickle *trickle, uint16_t address, uint32_t asn);

/* Take in a copy of `message`, and say whether it is the first. */
bool tl_flood_accept(struct tl_flood *flood, uint16_t address, const struct tl_message *message, uint32_t asn);
uint32_t tl_flood_poll_at(const struct tl_flood *flood);
/* Call `broadcast` for each message that is due, oldest first. */
void tl_flood_poll(struct tl_flood *flood, uint16_t address, uint32_t asn,
                   void (*broadcast)(const struct tl_writer *));

#endif /* TL_FLOOD_H_ */
