#include "tl-wire.h"

#include <string.h>

#define BEAT_METERING 1
#define BEAT_LOST 2
#define BEAT_FLAGS_AT (TL_HEADER_BYTES + 8)
#define PREFIX "TL1:"
#define PREFIX_LENGTH 4

/* A body is `fixed` bytes, then any number of items of `item` bytes. */
static const struct {
  uint8_t fixed, item;
} formats[32] = {
  [TL_QUERY] = { 3, 0 }, [TL_SET_POWER] = { 1, 0 }, [TL_SURVEY] = { 19, 0 }, [TL_STAGE] = { 4, 1 },
  [TL_COMMIT] = { 12, 1 }, [TL_RENEW] = { 4, 1 }, [TL_ACK] = { 4, 1 }, [TL_BEAT] = { 12, 1 },
  [TL_STATUS] = { 42, 0 }, [TL_REPORT] = { 12, 4 }, [TL_READINGS] = { 3, 6 }, [TL_RADIO_TIME] = { 53, 0 },
  [TL_PROBE] = { 2, 0 }, [TL_CLOCK] = { 12, 1 }, [TL_BATCH] = { 3, 4 }, [TL_RELAY] = { 2, 1 },
  [TL_LEAD] = { 4, 1 },
};

static const char base64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

uint32_t
tl_crc32(uint32_t crc, const uint8_t *data, size_t length)
{
  /* The reflected polynomial 0xedb88320, four bits at a time. */
  static const uint32_t remainders[] = {
    0x00000000, 0x1db71064, 0x3b6e20c8, 0x26d930ac, 0x76dc4190, 0x6b6b51f4, 0x4db26158, 0x5005713c,
    0xedb88320, 0xf00f9344, 0xd6d6a3e8, 0xcb61b38c, 0x9b64c2b0, 0x86d3d2d4, 0xa00ae278, 0xbdbdf21c,
  };

  crc = ~crc;
  while(length--) {
    crc ^= *data++;
    crc = crc >> 4 ^ remainders[crc & 15];
    crc = crc >> 4 ^ remainders[crc & 15];
  }
  return ~crc;
}

uint32_t
tl_mix(uint32_t x)
{
  x = (x ^ x >> 16) * 0x85ebca6bu;
  x = (x ^ x >> 13) * 0xc2b2ae35u;
  return x ^ x >> 16;
}

uint32_t
tl_get(struct tl_reader *reader, unsigned bytes)
{
  uint32_t value = 0;

  for(; bytes > 0 && reader->left > 0; bytes--, reader->left--) {
    value = value << 8 | *reader->at++;
  }
  return value;
}

bool
tl_has_bit(const struct tl_reader *reader, int32_t bit)
{
  return bit >= 0 && bit < 8 * reader->left && (reader->at[bit >> 3] >> (bit & 7) & 1);
}

bool
tl_has_folded_bit(const struct tl_reader *reader, uint16_t number)
{
  return reader->left > 0 && tl_has_bit(reader, number % (8 * reader->left));
}

bool
tl_goes_up(uint8_t first)
{
  return (first & 31) >= TL_STATUS && formats[first & 31].fixed > 0;
}

void
tl_beat_read(struct tl_beat *beat, struct tl_reader body)
{
  beat->lease = tl_get(&body, 4);
  beat->awake_until = tl_get(&body, 4);
  uint8_t flags = tl_get(&body, 1);
  beat->metering = flags & BEAT_METERING;
  beat->lost = flags & BEAT_LOST;
  beat->period = tl_get(&body, 2);
  uint8_t bytes = tl_get(&body, 1);
  beat->withheld = (struct tl_reader){ body.at, bytes };
  beat->missing = (struct tl_reader){ body.at + bytes, body.left - bytes };
}

void
tl_beat_mark_lost(struct tl_writer *beat)
{
  beat->data[BEAT_FLAGS_AT] |= BEAT_LOST;
  beat->length -= TL_CHECK_BYTES;
  tl_seal(beat);
}

static bool
is_whole(enum tl_kind kind, struct tl_reader body)
{
  uint8_t fixed = formats[kind].fixed, item = formats[kind].item;

  if(fixed == 0 || body.left < fixed || (item ? (body.left - fixed) % item != 0 : body.left != fixed)) {
    return false;
  }
  if(kind == TL_BEAT || kind == TL_RELAY) { /* the last fixed byte counts a bitmap's bytes, or a route's hops */
    return fixed + body.at[fixed - 1] * (kind == TL_RELAY ? 2 : 1) <= body.left;
  }
  return kind != TL_STATUS || body.at[0] == TL_PROTOCOL;
}

bool
tl_parse(struct tl_message *message, const uint8_t *data, size_t length)
{
  if(length < TL_HEADER_BYTES + TL_CHECK_BYTES || length > TL_MAX_BYTES) {
    return false;
  }
  struct tl_reader rest = { data, length - TL_CHECK_BYTES }, check = { data + rest.left, TL_CHECK_BYTES };
  message->check = tl_get(&check, TL_CHECK_BYTES);
  if(message->check != tl_crc32(0, data, rest.left)) {
    return false;
  }
  uint8_t first = tl_get(&rest, 1);
  message->kind = first & 31;
  message->flood = first >> 5;
  message->node = tl_get(&rest, 2);
  message->epoch = tl_get(&rest, 2);
  message->stamp = tl_get(&rest, 4);
  message->body = rest;
  message->whole = (struct tl_reader){ data, length };
  return is_whole(message->kind, rest);
}

void
tl_put(struct tl_writer *writer, uint32_t value, unsigned bytes)
{
  while(bytes-- > 0 && writer->length < TL_MAX_BYTES) {
    writer->data[writer->length++] = value >> 8 * bytes;
  }
}

void
tl_put_bytes(struct tl_writer *writer, struct tl_reader bytes)
{
  unsigned length = TL_MIN(bytes.left, TL_MAX_BYTES - writer->length);

  memcpy(writer->data + writer->length, bytes.at, length);
  writer->length += length;
}

void
tl_begin(struct tl_writer *writer, uint8_t first, uint16_t node, uint16_t epoch, uint32_t stamp)
{
  writer->length = 0;
  tl_put(writer, first, 1);
  tl_put(writer, node, 2);
  tl_put(writer, epoch, 2);
  tl_put(writer, stamp, 4);
}

void
tl_seal(struct tl_writer *writer)
{
  tl_put(writer, tl_crc32(0, writer->data, writer->length), TL_CHECK_BYTES);
}

void
tl_to_line(char line[TL_LINE_SIZE], const uint8_t *data, size_t length)
{
  struct tl_reader rest = { data, length };

  memcpy(line, PREFIX, PREFIX_LENGTH);
  line += PREFIX_LENGTH;
  while(rest.left > 0) {
    unsigned bytes = TL_MIN(rest.left, 3);
    uint32_t group = tl_get(&rest, bytes) << 8 * (3 - bytes);
    for(unsigned i = 0; i < 4; i++) {
      *line++ = i <= bytes ? base64[group >> 6 * (3 - i) & 63] : '=';
    }
  }
  *line = '\0';
}

size_t
tl_from_line(uint8_t data[TL_MAX_BYTES], const char *line)
{
  /* Base64 has no colon, so the last one ends the prefix, whatever noise came before it. */
  const char *at = strrchr(line, ':');
  size_t length = 0;
  uint32_t group = 0;
  unsigned bits = 0;

  if(at == NULL || ++at - line < PREFIX_LENGTH || memcmp(at - PREFIX_LENGTH, PREFIX, PREFIX_LENGTH) != 0) {
    return 0;
  }
  for(const char *digit; *at != '\0' && (digit = strchr(base64, *at)) != NULL; at++) {
    group = group << 6 | (uint32_t)(digit - base64);
    if((bits += 6) >= 8) {
      if(length == TL_MAX_BYTES) {
        return 0;
      }
      data[length++] = group >> (bits -= 8);
    }
  }
  return at[strspn(at, "= \t\r\n")] == '\0' ? length : 0;
}
