/*
 * How a planned network's node moves messages: relays while awake, and windows and knocks while asleep.
 * control/node/planned.py explains it.
 */
#ifndef TL_PLANNED_H_
#define TL_PLANNED_H_

#include "tl-bearings.h"
#include "tl-cargo.h"

#define TL_MAX_PARKED 4
#define TL_MAX_TRAILS 8

struct tl_transport {
  struct tl_bearings bearings;
  struct tl_cargo cargo;
  const struct tl_table *table; /* the running one if it has a timetable, or NULL */
  uint32_t beat_due_asn;        /* the slot after the window in which the next beat should come */
  uint32_t child_due_asn;       /* the slot after the next window of a child */
  uint32_t hello_check;         /* the checksum of the node's own latest hello, as it is parked */
  uint32_t rest_until_asn;      /* the end of a window that has done its work */
  uint32_t knock_from_asn, alarms_from_asn, beat_stamp;
  uint16_t address;
  bool parent_silent; /* the beat's last window passed without any from the parent, not even an old one */
  bool parent_heard, child_silent;
  struct {
    uint16_t target, hop;
  } trails[TL_MAX_TRAILS]; /* routes that were sent ahead, newest first */
  uint8_t trail_count, parked_count;
  struct tl_writer beat;                  /* the latest, as it is passed on; empty before the first */
  struct tl_writer parked[TL_MAX_PARKED]; /* messages that wait for a window or a knock, oldest first */
};

void tl_transport_init(struct tl_transport *transport, uint16_t address, bool is_root);
/* Take up a table that has a timetable or, with NULL, stop following one. */
void tl_transport_follow(struct tl_transport *transport, const struct tl_table *table, uint32_t asn);
void tl_transport_join(struct tl_transport *transport, uint16_t guide, uint32_t asn);
/* Send a message that has made `hops` hops towards the controller. */
void tl_transport_send_up(struct tl_transport *transport, const struct tl_writer *message, uint32_t asn, uint8_t hops);
/* The same, but a node that is not attached cannot count on a waking neighbour, and knocks too. */
void tl_transport_say_hello(struct tl_transport *transport, const struct tl_writer *hello, uint32_t asn);
/* The controller has reached this node, so there is nothing more to call its attention to. */
void tl_transport_take_command(struct tl_transport *transport);
/* Pass a relayed message on, or say that it is a command for this node, and leave it in `inner`. */
bool tl_transport_relay(struct tl_transport *transport, const struct tl_message *relay, uint16_t sender,
                        uint32_t asn, struct tl_writer *inner);
/* Take a beat from the parent or, at a root, from the controller. Says whether it is news. */
bool tl_transport_take_beat(struct tl_transport *transport, const struct tl_message *message,
                            const struct tl_beat *beat, uint16_t sender, uint32_t asn);
void tl_transport_take_batch(struct tl_transport *transport, const struct tl_message *batch, uint32_t asn);

/* The first slot, at or after `asn`, in which tl_transport_poll() has work or the bearings change. */
uint32_t tl_transport_poll_at(const struct tl_transport *transport, uint32_t asn);
/* Hand over a root's own readings, and say whether to raise the alarm: a neighbour let a window pass. */
bool tl_transport_poll(struct tl_transport *transport, uint32_t asn);

/* The first window slot or knock at or after `from`. */
struct tl_action tl_transport_next(const struct tl_transport *transport, uint32_t from);
void tl_transport_frame(const struct tl_transport *transport, const struct tl_action *action, struct tl_writer *frame);
void tl_transport_sent(struct tl_transport *transport, const struct tl_action *action, struct tl_reader frame,
                       bool acknowledged);

#endif /* TL_PLANNED_H_ */
