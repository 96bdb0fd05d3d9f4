/* The control protocol's bytes and text lines, as in wire/control/. */
#ifndef TL_WIRE_H_
#define TL_WIRE_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TL_PROTOCOL 2
#define TL_UDP_PORT 0xf0b7
#define TL_MAX_BYTES 92
#define TL_HEADER_BYTES 9
#define TL_CHECK_BYTES 4
#define TL_LINE_SIZE 129 /* the longest line and its NUL */
#define TL_EVERYONE 0xffff
#define TL_FAILED INT16_MIN
#define TL_NEVER UINT32_MAX

#define TL_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TL_MAX(a, b) ((a) > (b) ? (a) : (b))

/* Bytes not yet read. tl_parse() has checked that every field of a body is there. */
struct tl_reader {
  const uint8_t *at;
  uint8_t left;
};

enum tl_kind {
  TL_QUERY = 1, TL_SET_POWER, TL_SURVEY, TL_STAGE, TL_COMMIT, TL_RENEW, TL_ACK, TL_BEAT, TL_LEAD,
  TL_STATUS = 16, TL_REPORT, TL_READINGS, TL_RADIO_TIME, TL_PROBE, TL_CLOCK, TL_BATCH, TL_RELAY = 31
};

struct tl_reading {
  uint16_t tag, period;
  int16_t value;
};

struct tl_beat {
  uint32_t lease, awake_until;
  uint16_t period;
  bool metering, lost;
  struct tl_reader withheld, missing;
};

struct tl_message {
  uint8_t kind, flood;
  uint16_t node, epoch;
  uint32_t stamp, check;
  struct tl_reader body, whole;
};

struct tl_writer {
  uint8_t data[TL_MAX_BYTES];
  uint8_t length;
};

/* zlib's CRC-32. Start with 0, or go on from an earlier result. */
uint32_t tl_crc32(uint32_t crc, const uint8_t *data, size_t length);
/* MurmurHash3's finaliser, from which a node draws all its randomness. */
uint32_t tl_mix(uint32_t x);

/* False unless `data` is exactly one message. The body goes on pointing into `data`. */
bool tl_parse(struct tl_message *message, const uint8_t *data, size_t length);
uint32_t tl_get(struct tl_reader *reader, unsigned bytes);
/* Bit `bit` of what is left, or false beyond its ends. */
bool tl_has_bit(const struct tl_reader *reader, int32_t bit);
/* The same with `number` modulo the bits that are left. */
bool tl_has_folded_bit(const struct tl_reader *reader, uint16_t number);
/* Whether a message's first byte names a kind that goes from a node to the controller. */
bool tl_goes_up(uint8_t first);
void tl_beat_read(struct tl_beat *beat, struct tl_reader body);
/* Set the flag in a whole beat that says that its sender is lost. */
void tl_beat_mark_lost(struct tl_writer *beat);

/* `first` is the kind, and the flood above it. */
void tl_begin(struct tl_writer *writer, uint8_t first, uint16_t node, uint16_t epoch, uint32_t stamp);
void tl_put(struct tl_writer *writer, uint32_t value, unsigned bytes);
void tl_put_bytes(struct tl_writer *writer, struct tl_reader bytes);
/* Append the checksum. */
void tl_seal(struct tl_writer *writer);

/* `length` is at most TL_MAX_BYTES. */
void tl_to_line(char line[TL_LINE_SIZE], const uint8_t *data, size_t length);
/* The length of the bytes that end `line`, still to be parsed; 0 for log text and damaged lines. */
size_t tl_from_line(uint8_t data[TL_MAX_BYTES], const char *line);

#endif /* TL_WIRE_H_ */
