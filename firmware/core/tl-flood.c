#include "tl-flood.h"

#include <string.h>

#define REDUNDANCY 2
#define INTERVALS 2
#define MAX_AGE 16384

static void
begin(struct tl_trickle *trickle, uint16_t address, uint32_t asn, uint16_t length)
{
  trickle->begins = asn;
  trickle->length = length;
  trickle->copies = 0;
  trickle->send_at = asn + length / 2 + tl_mix(tl_mix(address + asn) ^ trickle->key) % (length / 2);
}

void
tl_trickle_start(struct tl_trickle *trickle, uint16_t address, uint32_t key, uint32_t asn, uint16_t first_slots,
                 uint8_t intervals)
{
  trickle->key = key;
  trickle->left = intervals;
  begin(trickle, address, asn, first_slots);
}

void
tl_trickle_hear(struct tl_trickle *trickle, uint32_t asn)
{
  trickle->copies += asn >= trickle->begins && trickle->copies < REDUNDANCY;
}

uint32_t
tl_trickle_poll_at(const struct tl_trickle *trickle)
{
  return trickle->left > 0 ? trickle->send_at : TL_NEVER;
}

bool
tl_trickle_poll(struct tl_trickle *trickle, uint16_t address, uint32_t asn)
{
  if(trickle->left == 0 || asn < trickle->send_at) {
    return false;
  }
  bool sends = trickle->copies < REDUNDANCY;
  trickle->left--;
  begin(trickle, address, TL_MAX(trickle->begins + trickle->length, asn), 2 * trickle->length);
  return sends;
}

/* Count a copy of a message that has been seen, or remember a new one. */
static bool
is_repeat(struct tl_flood *flood, uint32_t check, uint32_t asn)
{
  unsigned i = 0;

  while(i < flood->seen_count && flood->seen[i] != check) {
    i++;
  }
  if(i == flood->seen_count) {
    memmove(flood->seen + 1, flood->seen, (TL_MAX_SEEN - 1) * sizeof(*flood->seen));
    flood->seen[0] = check;
    flood->seen_count = TL_MIN(flood->seen_count + 1, TL_MAX_SEEN);
    return false;
  }
  for(i = 0; i < flood->spreading_count; i++) {
    if(flood->spreading[i].trickle.key == check) {
      tl_trickle_hear(&flood->spreading[i].trickle, asn);
    }
  }
  return true;
}

bool
tl_flood_accept(struct tl_flood *flood, uint16_t address, const struct tl_message *message, uint32_t asn)
{
  if(TL_MAX(asn, message->stamp) - TL_MIN(asn, message->stamp) > MAX_AGE || is_repeat(flood, message->check, asn)) {
    return false;
  }
  if(flood->spreading_count == TL_MAX_SPREADING) {
    memmove(flood->spreading, flood->spreading + 1, --flood->spreading_count * sizeof(*flood->spreading));
  }
  struct tl_spreading *entry = &flood->spreading[flood->spreading_count++];
  entry->message.length = 0;
  tl_put_bytes(&entry->message, message->whole);
  tl_trickle_start(&entry->trickle, address, message->check, asn, 16 << message->flood, INTERVALS);
  return true;
}

uint32_t
tl_flood_poll_at(const struct tl_flood *flood)
{
  uint32_t at = TL_NEVER;

  for(unsigned i = 0; i < flood->spreading_count; i++) {
    at = TL_MIN(at, tl_trickle_poll_at(&flood->spreading[i].trickle));
  }
  return at;
}

void
tl_flood_poll(struct tl_flood *flood, uint16_t address, uint32_t asn, void (*broadcast)(const struct tl_writer *))
{
  unsigned kept = 0;

  for(unsigned i = 0; i < flood->spreading_count; i++) {
    struct tl_spreading *entry = &flood->spreading[i];
    if(tl_trickle_poll(&entry->trickle, address, asn)) {
      broadcast(&entry->message);
    }
    if(entry->trickle.left > 0) {
      flood->spreading[kept++] = *entry;
    }
  }
  flood->spreading_count = kept;
}
