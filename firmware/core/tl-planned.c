#include "tl-planned.h"

#include <string.h>

#define RELAY_BYTES 3 /* what a relay adds to its message, besides its route */
#define SETTLING_SLOTS 9000

static struct tl_reader
bytes_of(const struct tl_writer *message)
{
  return (struct tl_reader){ message->data, message->length };
}

static struct tl_reader
body_of(struct tl_reader message)
{
  return (struct tl_reader){ message.at + TL_HEADER_BYTES, message.left - TL_HEADER_BYTES - TL_CHECK_BYTES };
}

static struct tl_window
next_window(const struct tl_transport *transport, uint32_t asn, unsigned kinds)
{
  if(transport->table == NULL) {
    return (struct tl_window){ .first = TL_NEVER, .end = TL_NEVER };
  }
  return tl_table_next_window(transport->table, asn, kinds);
}

/* Skip the rest of the window that holds `asn`, if it is of this kind. */
static void
rest(struct tl_transport *transport, uint32_t asn, enum tl_window_kind kind)
{
  struct tl_window window = next_window(transport, asn, 1 << kind);

  if(window.first == asn) {
    transport->rest_until_asn = window.end;
  }
}

static void
await_beat(struct tl_transport *transport, uint32_t asn)
{
  transport->beat_due_asn = next_window(transport, asn, 1 << TL_HEAR_BEAT).end;
  transport->parent_heard = false;
}

static void
await_child(struct tl_transport *transport, uint32_t asn)
{
  transport->child_due_asn = next_window(transport, asn, 1 << TL_RECEIVE).end;
}

/* If nothing else has kept its clock, the node is lost. It leaves once it has told its children. */
static void
lose_parent(struct tl_transport *transport, uint32_t asn)
{
  struct tl_bearings *bearings = &transport->bearings;

  if(bearings->lost_asn == TL_NEVER && tl_bearings_may_have_strayed(bearings, asn)) {
    uint32_t told_asn = next_window(transport, asn, 1 << TL_SEND_BEAT).end;
    bearings->attached = false;
    bearings->lost_asn = told_asn != TL_NEVER ? told_asn : asn;
  }
}

void
tl_transport_init(struct tl_transport *transport, uint16_t address, bool is_root)
{
  memset(transport, 0, sizeof(*transport));
  transport->address = address;
  transport->bearings.is_root = is_root;
  transport->beat_due_asn = transport->child_due_asn = transport->bearings.lost_asn = TL_NEVER;
}

void
tl_transport_follow(struct tl_transport *transport, const struct tl_table *table, uint32_t asn)
{
  struct tl_bearings *bearings = &transport->bearings;

  if(table != NULL) {
    tl_bearings_set_rpl_parent(bearings, 0, asn);
  } else if(transport->table != NULL) {
    tl_bearings_join(bearings, bearings->guide ? bearings->guide : bearings->timetable.parent, asn);
  }
  transport->table = table;
  bearings->timetable = table != NULL ? table->timetable : (struct tl_timetable){ 0 };
  transport->rest_until_asn = 0;
  transport->alarms_from_asn = asn + SETTLING_SLOTS;
  transport->parent_silent = transport->child_silent = false;
  await_beat(transport, asn);
  await_child(transport, asn);
}

void
tl_transport_join(struct tl_transport *transport, uint16_t guide, uint32_t asn)
{
  tl_bearings_join(&transport->bearings, guide, asn);
  tl_bearings_beckon(&transport->bearings, asn);
  transport->parked_count = 0;
  await_beat(transport, asn);
  await_child(transport, asn);
}

/*--- Relays ----------------------------------------------------------------*/

/* Its index among the parked messages, or their count. */
static unsigned
find_parked(const struct tl_transport *transport, struct tl_reader message)
{
  unsigned i = 0;

  while(i < transport->parked_count && (transport->parked[i].length != message.left
                                        || memcmp(transport->parked[i].data, message.at, message.left) != 0)) {
    i++;
  }
  return i;
}

static void
unpark(struct tl_transport *transport, unsigned i)
{
  if(i < transport->parked_count) {
    memmove(transport->parked + i, transport->parked + i + 1,
            (--transport->parked_count - i) * sizeof(*transport->parked));
  }
}

static void
park(struct tl_transport *transport, const struct tl_writer *relay)
{
  if(find_parked(transport, bytes_of(relay)) == transport->parked_count) {
    if(transport->parked_count == TL_MAX_PARKED) {
      unpark(transport, 0);
    }
    transport->parked[transport->parked_count++] = *relay;
  }
}

static uint32_t
check_of(const struct tl_writer *message)
{
  struct tl_reader check = { message->data + message->length - TL_CHECK_BYTES, TL_CHECK_BYTES };

  return tl_get(&check, TL_CHECK_BYTES);
}

/* Its index among the parked messages, or their count. */
static unsigned
find_hello(const struct tl_transport *transport)
{
  unsigned i = 0;

  while(i < transport->parked_count && check_of(&transport->parked[i]) != transport->hello_check) {
    i++;
  }
  return i;
}

static void
wrap(struct tl_writer *relay, const struct tl_writer *message, uint8_t hops)
{
  relay->length = 0;
  tl_put(relay, TL_RELAY, 1);
  tl_put_bytes(relay, (struct tl_reader){ message->data + 1, TL_HEADER_BYTES - 1 });
  tl_put(relay, hops, 1);
  tl_put(relay, 0, 1); /* no route */
  tl_put(relay, message->data[0], 1);
  tl_put_bytes(relay, body_of(bytes_of(message)));
  tl_seal(relay);
}

void
tl_transport_send_up(struct tl_transport *transport, const struct tl_writer *message, uint32_t asn, uint8_t hops)
{
  uint16_t hop = tl_bearings_waking_hop(&transport->bearings, asn);
  struct tl_writer relay;

  if(transport->bearings.is_root) {
    tl_platform_send(TL_TO_CONTROLLER, 0, message->data, message->length);
  } else if(hops >= TL_MAX_HOPS) {
    tl_bearings_meet_loop(&transport->bearings, asn);
  } else if(message->length + RELAY_BYTES <= TL_MAX_BYTES) {
    wrap(&relay, message, hops + 1);
    if(hop) {
      tl_platform_send(TL_TO_HOP, hop, relay.data, relay.length);
    } else {
      park(transport, &relay);
    }
  }
}

void
tl_transport_say_hello(struct tl_transport *transport, const struct tl_writer *hello, uint32_t asn)
{
  struct tl_writer relay;

  unpark(transport, find_hello(transport));
  wrap(&relay, hello, 1);
  if(transport->bearings.rpl_parent) { /* the way that the hello names, and not that of the last command */
    tl_platform_send(TL_TO_HOP, transport->bearings.rpl_parent, relay.data, relay.length);
  } else {
    tl_transport_send_up(transport, hello, asn, 0);
  }
  if(!transport->bearings.is_root) {
    transport->hello_check = check_of(&relay);
    if(!transport->bearings.attached) {
      park(transport, &relay);
    }
  }
}

void
tl_transport_take_command(struct tl_transport *transport)
{
  unpark(transport, find_hello(transport));
  transport->child_silent = false;
}

/* Its index among the trails, or their count. */
static unsigned
find_trail(const struct tl_transport *transport, uint16_t target)
{
  unsigned i = 0;

  while(i < transport->trail_count && transport->trails[i].target != target) {
    i++;
  }
  return i;
}

static void
remember(struct tl_transport *transport, uint16_t target, uint16_t hop)
{
  unsigned replaced = find_trail(transport, target);

  replaced = TL_MIN(replaced, TL_MAX_TRAILS - 1);
  memmove(transport->trails + 1, transport->trails, replaced * sizeof(*transport->trails));
  transport->trail_count = TL_MAX(transport->trail_count, replaced + 1);
  transport->trails[0].target = target;
  transport->trails[0].hop = hop;
}

/* Send a command on: by a remembered trail while it has hops left, and otherwise by its route. */
static void
pass_down(struct tl_transport *transport, const struct tl_message *relay, struct tl_writer *out)
{
  struct tl_reader tail = relay->body;
  uint8_t hops = tl_get(&tail, 1), route_length = tl_get(&tail, 1);
  uint16_t hop = 0;

  if(hops > 0) {
    unsigned trail = find_trail(transport, relay->node);
    hop = trail < transport->trail_count ? transport->trails[trail].hop : 0;
    hops--;
  } else {
    if(route_length > 1) {
      tl_get(&tail, 2); /* this node's own address */
      hop = tail.at[0] << 8 | tail.at[1];
      route_length--;
    }
    remember(transport, relay->node, hop);
  }
  if(hop) {
    tl_begin(out, TL_RELAY, relay->node, relay->epoch, relay->stamp);
    tl_put(out, hops, 1);
    tl_put(out, route_length, 1);
    tl_put_bytes(out, tail);
    tl_seal(out);
    tl_platform_send(TL_TO_HOP, hop, out->data, out->length);
  }
}

bool
tl_transport_relay(struct tl_transport *transport, const struct tl_message *relay, uint16_t sender, uint32_t asn,
                   struct tl_writer *inner)
{
  unsigned before_inner = 2 + 2 * relay->body.at[1];
  struct tl_reader carried = { relay->body.at + before_inner, relay->body.left - before_inner };
  bool goes_up = carried.left > 0 && tl_goes_up(carried.at[0]);

  if(!goes_up) {
    tl_bearings_hear_command(&transport->bearings, sender, asn);
    if(relay->node != transport->address) {
      pass_down(transport, relay, inner);
      return false;
    }
  }
  if(carried.left == 0) {
    return false;
  }
  tl_begin(inner, tl_get(&carried, 1), relay->node, relay->epoch, relay->stamp);
  tl_put_bytes(inner, carried);
  tl_seal(inner);
  if(goes_up) {
    tl_bearings_hear_answer(&transport->bearings, sender, asn);
    tl_transport_send_up(transport, inner, asn, relay->body.at[0]);
  }
  return !goes_up;
}

/*--- Beats and batches -----------------------------------------------------*/

bool
tl_transport_take_beat(struct tl_transport *transport, const struct tl_message *message, const struct tl_beat *beat,
                       uint16_t sender, uint32_t asn)
{
  struct tl_bearings *bearings = &transport->bearings;

  if(!bearings->is_root) {
    if(transport->table == NULL || sender != bearings->timetable.parent) {
      return false;
    }
    rest(transport, asn, TL_HEAR_BEAT);
    transport->parent_heard = true;
    transport->parent_silent = false;
    if(beat->lost) {
      lose_parent(transport, asn);
      return false;
    }
  }
  if(transport->beat.length > 0 && message->stamp <= transport->beat_stamp) {
    return false;
  }
  transport->beat.length = 0;
  tl_put_bytes(&transport->beat, message->whole);
  transport->beat_stamp = message->stamp;
  if(!bearings->is_root) {
    tl_bearings_hear_news(bearings, beat->awake_until, asn);
    await_beat(transport, TL_MAX(transport->rest_until_asn, asn + 1));
  }
  return true;
}

void
tl_transport_take_batch(struct tl_transport *transport, const struct tl_message *batch, uint32_t asn)
{
  if(transport->bearings.is_root) {
    /* Even an empty one shows that the child is there. */
    tl_platform_send(TL_TO_CONTROLLER, 0, batch->whole.at, batch->whole.left);
  } else if(transport->table != NULL && batch->epoch == transport->table->epoch) {
    tl_cargo_add_batch(&transport->cargo, batch->body);
  }
  if(!batch->body.at[0]) {
    rest(transport, asn, TL_RECEIVE);
    await_child(transport, TL_MAX(transport->rest_until_asn, asn));
  }
}

static void
write_batch(const struct tl_transport *transport, uint32_t asn, struct tl_writer *out)
{
  const struct tl_table *table = transport->table;

  tl_begin(out, TL_BATCH, transport->address, table->epoch, asn);
  tl_cargo_write_batch(&transport->cargo, tl_plan_period(&table->plan, asn), transport->parked_count > 0, out);
  tl_seal(out);
}

/* The next hop has the frame. Says whether that was the last. */
static bool
settle(struct tl_transport *transport, struct tl_reader frame)
{
  if(frame.at[0] == TL_BATCH) {
    tl_cargo_passed_on(&transport->cargo, body_of(frame));
    return !body_of(frame).at[0];
  }
  unpark(transport, find_parked(transport, frame)); /* newer messages may have pushed it out */
  return false;
}

static bool
has_readings(const struct tl_transport *transport)
{
  return transport->table != NULL && transport->cargo.waiting > 0;
}

uint32_t
tl_transport_poll_at(const struct tl_transport *transport, uint32_t asn)
{
  uint32_t leave_at = tl_bearings_leave_at(&transport->bearings);
  uint32_t changes_at = transport->bearings.is_root && has_readings(transport)
                        ? asn : tl_bearings_changes_at(&transport->bearings, asn);

  return TL_MIN(TL_MIN(transport->beat_due_asn, transport->child_due_asn), TL_MIN(leave_at, changes_at));
}

bool
tl_transport_poll(struct tl_transport *transport, uint32_t asn)
{
  while(transport->bearings.is_root && has_readings(transport)) {
    struct tl_writer batch;
    write_batch(transport, asn, &batch);
    tl_platform_send(TL_TO_CONTROLLER, 0, batch.data, batch.length);
    settle(transport, bytes_of(&batch));
  }
  bool child_missed = transport->child_due_asn <= asn, beat_missed = transport->beat_due_asn <= asn;
  if(child_missed) {
    transport->child_silent = true;
    await_child(transport, asn);
  }
  if(beat_missed) {
    transport->bearings.attached = false;
    transport->parent_silent = !transport->parent_heard;
    await_beat(transport, asn);
    if(transport->parent_silent) {
      lose_parent(transport, asn);
    }
  }
  return asn >= transport->alarms_from_asn && (child_missed || (beat_missed && transport->parent_silent));
}

/*--- Windows and knocks ----------------------------------------------------*/

/* The neighbour at which to knock now, or 0. A hello does not wait for a window, which may be gone. */
static uint16_t
door_of(const struct tl_transport *transport)
{
  const struct tl_bearings *bearings = &transport->bearings;

  if(bearings->attached && transport->table != NULL) {
    return find_hello(transport) < transport->parked_count ? bearings->timetable.parent : 0;
  }
  return transport->parked_count > 0 || has_readings(transport) ? tl_bearings_knocks_at(bearings) : 0;
}

static struct tl_action
next_knock(const struct tl_transport *transport, uint32_t from)
{
  uint16_t door = door_of(transport);
  struct tl_turn own = tl_next_knock(transport->address, from);

  if(door) {
    struct tl_turn turn = tl_next_knock(door, TL_MAX(from, transport->knock_from_asn));
    if(turn.asn <= own.asn) {
      return (struct tl_action){
        .asn = turn.asn, .role = TL_ROLE_SEND, .channel = turn.channel_offset, .hops = true, .peer = door,
      };
    }
  }
  return (struct tl_action){ .asn = own.asn, .role = TL_ROLE_RECEIVE, .channel = own.channel_offset, .hops = true };
}

struct tl_action
tl_transport_next(const struct tl_transport *transport, uint32_t from)
{
  unsigned kinds = transport->beat.length > 0 ? TL_ANY_WINDOW : TL_ANY_WINDOW & ~(1 << TL_SEND_BEAT);
  struct tl_window window = next_window(transport, TL_MAX(from, transport->rest_until_asn), kinds);
  struct tl_action knock = next_knock(transport, from);

  if(knock.asn < window.first) {
    return knock;
  }
  return (struct tl_action){
    .asn = window.first, .channel = window.channel_offset, .hops = true,
    .role = window.kind == TL_SEND ? TL_ROLE_SEND : window.kind == TL_SEND_BEAT ? TL_ROLE_BROADCAST : TL_ROLE_RECEIVE,
    .peer = window.kind == TL_SEND ? transport->bearings.timetable.parent : 0,
  };
}

static bool
is_knock(const struct tl_action *action)
{
  return action->asn % TL_FRAME_SLOTS == TL_SPARE_SLOT;
}

/* Readings first, then parked messages, and last of all a batch that says "no more". */
void
tl_transport_frame(const struct tl_transport *transport, const struct tl_action *action, struct tl_writer *frame)
{
  if(action->role == TL_ROLE_BROADCAST) {
    *frame = transport->beat;
    if(transport->bearings.lost_asn != TL_NEVER) {
      tl_beat_mark_lost(frame);
    }
  } else if(transport->parked_count > 0 && (is_knock(action) || transport->cargo.waiting == 0)) {
    *frame = transport->parked[0];
  } else {
    write_batch(transport, action->asn, frame);
  }
}

void
tl_transport_sent(struct tl_transport *transport, const struct tl_action *action, struct tl_reader frame,
                  bool acknowledged)
{
  if(is_knock(action)) {
    /* Two nodes that knock at one door would collide for ever if neither sat a turn out. */
    bool waits = !acknowledged && tl_mix(tl_mix(transport->address) + action->asn) % 2;
    tl_bearings_knocked(&transport->bearings, acknowledged);
    transport->knock_from_asn = action->asn + 1 + waits * TL_KNOCK_FRAMES * TL_FRAME_SLOTS;
  }
  if(acknowledged) {
    tl_bearings_hear(&transport->bearings, action->peer, action->asn);
    if(settle(transport, frame)) {
      rest(transport, action->asn, TL_SEND);
    }
  }
}
