/*
 * What the radio does in a read or a carrier. It runs in TSCH's interrupt, and every wait ends at a time fixed by the
 * slot's start. A read, in microseconds from the start of each slot:
 *
 *             first slot                                        second slot
 *   host      tone 0-1900, interrogation at 3000                listens for the reply, due at 3000
 *   carrier   senses until 1100; if asked, carrier 1100-8975    carrier 1100-8975
 *
 * The host of a virtual tag sends the tone, and measures the channel's strength at 5000. An m3 needs a reset to end
 * a tone or a carrier, so there the carrier stops at 8800, and the interrogation and the reply come 900 later. A
 * cell that begins over 600 late is skipped.
 */
#include "tagloom-private.h"

/* As in control/tag_mac.py. */
#define SENSE_US 128
#define HALF_CARRIER_US 7875
#define CARRIER_OFFSET_US 1100
#define TONE_US 1900
#define REPLY_WAIT_US 2200

#define INTERROGATION_OFFSET_US 3000
#define REPLY_GUARD_US 250
#define REQUEST_BELOW_DB 10 /* a request counts this far below the weakest carrier that serves */
#define HANDOVER_US 300     /* left to TSCH to set up the next slot */

/* An 802.15.4 broadcast with short addresses, then the tag's protocol. */
#define HEADER_BYTES 9
#define TAG_PROTOCOL 0x42
#define INTERROGATION 0x01
#define REPLY 0x03
#define REPLY_BYTES 6

#define radio PORT_SHIM

static rtimer_clock_t slot_start;

#define WAIT_UNTIL(condition, offset_us) \
  (tagloom_port_wake_at(slot_start + US_TO_RTIMERTICKS(offset_us)), \
   RTIMER_BUSYWAIT_UNTIL_ABS((condition), slot_start, US_TO_RTIMERTICKS(offset_us)))

static int32_t
last_us(void)
{
  return TAGLOOM_SLOT_US - HANDOVER_US;
}

static bool
is_before(int32_t offset_us)
{
  return RTIMER_CLOCK_LT(RTIMER_NOW(), (rtimer_clock_t)(slot_start + US_TO_RTIMERTICKS(offset_us)));
}

/* The one place that turns the carrier on. Nothing between on and off can block or return. */
static void
emit(int32_t from_us, int32_t until_us)
{
  until_us = TL_MIN(until_us, last_us() - PORT_CARRIER_TAIL_US);
  WAIT_UNTIL(false, TL_MAX(from_us - PORT_CARRIER_LEAD_US, 0));
  if(is_before(until_us - PORT_CARRIER_LEAD_US)) {
    rtimer_clock_t since = RTIMER_NOW();
    tagloom_port_carrier_on();
    WAIT_UNTIL(false, until_us);
    tagloom_meter.open[TL_TX] += (rtimer_clock_t)(RTIMER_NOW() - since);
    tagloom_port_carrier_off();
  }
}

static int
sense_dbm(int32_t until_us)
{
  WAIT_UNTIL(false, until_us - SENSE_US - (int32_t)RTIMERTICKS_TO_US((int)RADIO_DELAY_BEFORE_RX));
  rtimer_clock_t since = RTIMER_NOW();
  int energy_dbm = tagloom_port_energy_dbm();
  tagloom_meter.open[TL_RX] += (rtimer_clock_t)(RTIMER_NOW() - since);
  return energy_dbm;
}

static void
transmit(const uint8_t *payload, size_t length, int32_t at_us)
{
  uint8_t frame[HEADER_BYTES + REPLY_BYTES] = {
    0x41, 0x88, tagloom_cell.asn, IEEE802154_PANID & 0xff, IEEE802154_PANID >> 8, 0xff, 0xff,
    tagloom_node.address & 0xff, tagloom_node.address >> 8,
  };

  memcpy(frame + HEADER_BYTES, payload, length);
  WAIT_UNTIL(false, at_us - 600); /* preparing early would cost a CC2538 its receive current meanwhile */
  if(radio.prepare(frame, HEADER_BYTES + length) == 0) {
    WAIT_UNTIL(false, at_us - (int32_t)RTIMERTICKS_TO_US((int)RADIO_DELAY_BEFORE_TX));
    radio.transmit(HEADER_BYTES + length);
  }
  radio.off();
}

/* The payload, within `frame`, of a frame that starts between the two times. It is empty if none does. */
static struct tl_reader
receive(uint8_t frame[TSCH_PACKET_MAX_LEN], int32_t from_us, int32_t until_us)
{
  WAIT_UNTIL(false, from_us - (int32_t)RTIMERTICKS_TO_US((int)RADIO_DELAY_BEFORE_RX));
  radio.on();
  if(WAIT_UNTIL(radio.receiving_packet() || radio.pending_packet(), until_us)) {
    WAIT_UNTIL(!radio.receiving_packet(), last_us());
  }
  radio.off();
  int length = radio.pending_packet() ? radio.read(frame, TSCH_PACKET_MAX_LEN) : 0;
  bool ours = length > HEADER_BYTES && frame[0] == 0x41 && frame[1] == 0x88;
  return (struct tl_reader){ frame + HEADER_BYTES, ours ? length - HEADER_BYTES : 0 };
}

static enum tagloom_outcome
carry(const struct tl_action *action, bool second)
{
  if(!second && sense_dbm(CARRIER_OFFSET_US - PORT_CARRIER_LEAD_US) < action->floor_dbm - REQUEST_BELOW_DB) {
    return TAGLOOM_FOUND; /* that nobody asks */
  }
  emit(CARRIER_OFFSET_US, CARRIER_OFFSET_US + HALF_CARRIER_US);
  return second ? TAGLOOM_DONE : TAGLOOM_GOES_ON;
}

static enum tagloom_outcome
interrogate(struct tagloom_result *cell)
{
  const struct tl_action *action = &cell->action;
  const uint8_t interrogation[] = { TAG_PROTOCOL, INTERROGATION, action->tag >> 8, action->tag & 0xff };

  emit(0, TONE_US);
  if(action->virtual_tag) {
    /* Late in the slot, when every host's tone has ended however far the clocks differ. */
    cell->value = sense_dbm(CARRIER_OFFSET_US + HALF_CARRIER_US / 2);
    return TAGLOOM_FOUND;
  }
  radio.set_value(RADIO_PARAM_CHANNEL, action->channel + action->reply_offset);
  transmit(interrogation, sizeof(interrogation), INTERROGATION_OFFSET_US + PORT_CARRIER_TAIL_US);
  return TAGLOOM_GOES_ON;
}

static enum tagloom_outcome
await_reply(struct tagloom_result *cell)
{
  uint8_t frame[TSCH_PACKET_MAX_LEN];
  int32_t from_us = INTERROGATION_OFFSET_US + PORT_CARRIER_TAIL_US - REPLY_GUARD_US;

  radio.set_value(RADIO_PARAM_CHANNEL, cell->action.channel + cell->action.reply_offset);
  struct tl_reader reply = receive(frame, from_us, from_us + REPLY_WAIT_US);
  if(reply.left == REPLY_BYTES && tl_get(&reply, 2) == (TAG_PROTOCOL << 8 | REPLY)
     && tl_get(&reply, 2) == cell->action.tag) {
    cell->value = (int16_t)tl_get(&reply, 2);
  }
  return TAGLOOM_FOUND;
}

int32_t
tagloom_mac_lead_us(const struct tl_action *cell, bool second)
{
  int32_t start_up_us = RTIMERTICKS_TO_US((int)RADIO_DELAY_BEFORE_RX);

  if(cell->role == TL_ROLE_CARRIER) {
    return CARRIER_OFFSET_US - PORT_CARRIER_LEAD_US - (second ? 0 : SENSE_US + start_up_us);
  }
  return second ? INTERROGATION_OFFSET_US + PORT_CARRIER_TAIL_US - REPLY_GUARD_US - start_up_us : 0;
}

enum tagloom_outcome
tagloom_mac_run(struct tagloom_result *cell, bool second, rtimer_clock_t start)
{
  bool carries = cell->action.role == TL_ROLE_CARRIER;

  slot_start = start;
  radio.off(); /* a scan leaves it on until the first slot */
  radio.set_value(RADIO_PARAM_CHANNEL, cell->action.channel);
  enum tagloom_outcome outcome = carries ? carry(&cell->action, second) : second ? await_reply(cell) : interrogate(cell);
  tl_meter_close(&tagloom_meter, carries ? TL_CAUSE_CARRIER : TL_CAUSE_READING);
  return outcome;
}
