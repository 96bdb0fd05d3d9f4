#include "tl-cargo.h"

#define ACKNOWLEDGED_PERIODS 3
#define BATCH_READINGS 19

/* A reading is first marked as GONE, and one sweep closes all gaps: a window leaves 2 ms between frames. */
enum { CHILD_WAITING, OWN_WAITING, OWN_SENT, GONE };

static void
sweep(struct tl_cargo *cargo)
{
  unsigned kept = 0, waiting = 0;

  for(unsigned i = 0; i < cargo->count; i++) {
    if(cargo->states[i] != GONE) {
      waiting += cargo->states[i] != OWN_SENT;
      cargo->readings[kept] = cargo->readings[i];
      cargo->states[kept++] = cargo->states[i];
    }
  }
  cargo->count = kept;
  cargo->waiting = waiting;
}

/* Its index, or the count. The search begins at `from` and wraps. */
static unsigned
find(const struct tl_cargo *cargo, uint16_t tag, uint16_t period, unsigned from)
{
  const struct tl_reading *begin = cargo->readings, *end = begin + cargo->count;

  for(const struct tl_reading *reading = begin + from; reading < end; reading++) {
    if(reading->tag == tag && reading->period == period) {
      return reading - begin;
    }
  }
  return from > 0 ? find(cargo, tag, period, 0) : cargo->count;
}

/* The first reading that has been sent gives way, or else the stalest, so that a backlog pushes no fresh
 * one out. Returns false if that is the new one, of `period`. */
static bool
make_room(struct tl_cargo *cargo, uint16_t period)
{
  unsigned leaver = 0;

  if(cargo->waiting == cargo->count) {
    int16_t most_before = INT16_MIN;
    cargo->dropped++;
    for(unsigned i = 0; i < cargo->count; i++) {
      int16_t before = (int16_t)(period - cargo->readings[i].period);
      if(before > most_before) {
        most_before = before;
        leaver = i;
      }
    }
    if(most_before < 0) {
      return false;
    }
  } else {
    while(cargo->states[leaver] != OWN_SENT) {
      leaver++;
    }
  }
  cargo->states[leaver] = GONE;
  sweep(cargo);
  return true;
}

void
tl_cargo_add(struct tl_cargo *cargo, struct tl_reading reading, bool own)
{
  if(find(cargo, reading.tag, reading.period, 0) < cargo->count) {
    return;
  }
  if(cargo->count == TL_MAX_CARGO && !make_room(cargo, reading.period)) {
    return;
  }
  cargo->readings[cargo->count] = reading;
  cargo->states[cargo->count++] = own ? OWN_WAITING : CHILD_WAITING;
  cargo->waiting++;
}

void
tl_cargo_add_batch(struct tl_cargo *cargo, struct tl_reader batch)
{
  uint16_t period = tl_get(&batch, 3); /* after the byte `more` */

  while(batch.left > 0) {
    uint32_t pair = tl_get(&batch, 4);
    tl_cargo_add(cargo, (struct tl_reading){ pair >> 16, period, (int16_t)pair }, false);
  }
}

void
tl_cargo_write_batch(const struct tl_cargo *cargo, uint16_t period_now, bool more, struct tl_writer *writer)
{
  uint32_t least_age = UINT32_MAX;
  uint16_t period = 0;
  unsigned written = 0;
  uint8_t *more_byte = writer->data + writer->length;

  for(unsigned i = 0; i < cargo->count; i++) {
    uint16_t age = period_now - cargo->readings[i].period;
    if(cargo->states[i] != OWN_SENT && age < least_age) {
      least_age = age;
      period = cargo->readings[i].period;
    }
  }
  tl_put(writer, period, 3);
  for(unsigned i = 0; i < cargo->count && written < BATCH_READINGS; i++) {
    if(cargo->states[i] != OWN_SENT && cargo->readings[i].period == period) {
      tl_put(writer, (uint32_t)cargo->readings[i].tag << 16 | (uint16_t)cargo->readings[i].value, 4);
      written++;
    }
  }
  *more_byte = more || cargo->waiting > written;
}

void
tl_cargo_passed_on(struct tl_cargo *cargo, struct tl_reader batch)
{
  uint16_t period = tl_get(&batch, 3);

  for(unsigned i = 0; batch.left > 0;) {
    i = find(cargo, tl_get(&batch, 4) >> 16, period, i); /* a batch is in the cargo's order */
    if(i < cargo->count) {
      cargo->states[i] = cargo->states[i] == CHILD_WAITING ? GONE : OWN_SENT;
    }
  }
  sweep(cargo);
}

void
tl_cargo_acknowledge(struct tl_cargo *cargo, const struct tl_beat *beat)
{
  for(unsigned i = 0; i < cargo->count; i++) {
    uint16_t age = beat->period - cargo->readings[i].period;
    uint8_t *state = &cargo->states[i];
    if(age >= 0x8000) {
      continue; /* read since the beat was made */
    }
    if(age < ACKNOWLEDGED_PERIODS && tl_has_folded_bit(&beat->missing, cargo->readings[i].tag)) {
      *state = *state == OWN_SENT ? OWN_WAITING : *state;
    } else if(age < ACKNOWLEDGED_PERIODS || *state == OWN_SENT) {
      *state = GONE;
    }
  }
  sweep(cargo);
}

void
tl_cargo_clear(struct tl_cargo *cargo)
{
  cargo->dropped += cargo->waiting;
  cargo->count = cargo->waiting = 0;
}
