/* A node in time: its tables as they start and end, its hellos, and what the platform calls. */
#include "tl-node-parts.h"

#include <string.h>

#define PLANNED_HELLO_SLOTS 2048
#define ROUTED_HELLO_SLOTS 8192
#define ALARM_EIGHTHS 5
#define LAST_HELLO_SLOTS 32768
#define PLANNED_HELLO_BACKOFF 4
#define ROUTED_HELLO_BACKOFF 2

static uint32_t
draw(const struct tl_node *node, uint32_t below)
{
  return tl_mix(tl_mix(node->address) + node->asn) % below;
}

static uint32_t
first_gap_slots(const struct tl_node *node)
{
  return node->planned ? PLANNED_HELLO_SLOTS : ROUTED_HELLO_SLOTS;
}

static void
start_hellos_within(struct tl_node *node, uint32_t slots)
{
  node->is_overheard = false;
  node->hello_gap_slots = TL_MIN(first_gap_slots(node), slots);
  node->hello_asn = node->asn + draw(node, node->hello_gap_slots);
}

void
tl_node_start_hellos(struct tl_node *node)
{
  start_hellos_within(node, LAST_HELLO_SLOTS);
}

void
tl_node_send(enum tl_route route, const struct tl_writer *sealed)
{
  tl_platform_send(route, 0, sealed->data, sealed->length);
}

static void
broadcast(const struct tl_writer *sealed)
{
  tl_node_send(TL_TO_NEIGHBOURS, sealed);
}

/*--- Tables in time --------------------------------------------------------*/

/* Renewals that go to all nodes are not acknowledged, so a node that misses them asks in good time. */
void
tl_node_set_lease_alarm(struct tl_node *node)
{
  bool runs = node->active && node->table.lease > node->asn;

  node->alarm_asn = runs ? node->asn + (node->table.lease - node->asn) / 8 * ALARM_EIGHTHS : TL_NEVER;
}

static void
run_table(struct tl_node *node, bool active)
{
  node->active = active;
  node->is_overheard = false;
  tl_node_set_lease_alarm(node);
  if(node->planned) {
    tl_transport_follow(&node->way.transport, active ? &node->table : NULL, node->asn);
    node->rpl_parent = node->way.transport.bearings.rpl_parent;
  }
}

static void
drop_readings(struct tl_node *node)
{
  node->has_finished = false;
  if(node->planned) {
    tl_cargo_clear(&node->way.transport.cargo);
  } else {
    tl_buffer_clear(&node->way.routed.buffer);
  }
}

bool
tl_node_advance(struct tl_node *node, uint32_t asn)
{
  if(!node->synced) {
    return false;
  }
  node->asn = asn;
  if(node->pending && node->next.at <= asn) {
    if(node->has_table && node->table.epoch != node->next.epoch) {
      drop_readings(node);
    }
    node->table = node->next;
    node->has_table = true;
    node->pending = false;
    run_table(node, node->table.digest != 0);
  }
  if(node->active && node->table.lease <= asn) {
    run_table(node, false);
    tl_node_start_hellos(node);
  }
  return true;
}

static void
forget_network(struct tl_node *node)
{
  node->active = node->pending = node->booted = node->has_table = node->has_finished = false;
  node->alarm_asn = TL_NEVER;
  memset(&node->survey, 0, sizeof(node->survey));
  memset(&node->way, 0, sizeof(node->way));
  if(node->planned) {
    tl_transport_init(&node->way.transport, node->address, node->is_root);
  }
}

/*--- What the platform calls -----------------------------------------------*/

void
tl_node_init(struct tl_node *node, uint16_t address, int8_t power_dbm, bool planned, bool is_root)
{
  memset(node, 0, sizeof(*node));
  node->address = address;
  node->power_dbm = power_dbm;
  node->planned = planned;
  node->is_root = is_root;
  forget_network(node);
}

void
tl_node_join(struct tl_node *node, uint32_t asn, uint16_t time_source)
{
  if(asn < node->asn) { /* the network has restarted, so no slot number that we hold means anything */
    forget_network(node);
  }
  if(!node->booted) {
    node->boot = node->obeyed = asn; /* a command from before the boot must not come back to life */
  }
  node->booted = node->synced = true;
  node->must_leave = node->had_parent = false;
  node->asn = asn;
  node->rpl_parent = 0;
  if(node->planned) {
    tl_transport_join(&node->way.transport, time_source, asn);
  }
  tl_node_start_hellos(node);
}

void
tl_node_leave(struct tl_node *node)
{
  node->synced = node->must_leave = false;
  tl_survey_stop(&node->survey, node->asn);
}

void
tl_node_set_parent(struct tl_node *node, uint16_t address, uint32_t asn)
{
  if(!tl_node_advance(node, asn) || (node->planned && node->way.transport.table != NULL)) {
    return;
  }
  bool is_first = !node->had_parent; /* the gap between hellos has grown in vain */
  /* Until links are measured, the controller routes by the parents that it is told. */
  bool is_news = node->planned && address != node->rpl_parent && node->hello_asn == TL_NEVER && !node->pending;
  if(address && (is_first || is_news) && !node->is_overheard) {
    tl_node_start_hellos(node);
  }
  node->had_parent |= address != 0;
  node->rpl_parent = address;
  if(node->planned) {
    tl_bearings_set_rpl_parent(&node->way.transport.bearings, address, asn);
  }
}

void
tl_node_hear_beacon(struct tl_node *node, uint16_t sender, uint32_t asn)
{
  if(tl_node_advance(node, asn) && node->planned) {
    tl_bearings_hear_beacon(&node->way.transport.bearings, sender, asn);
  }
}

void
tl_node_receive(struct tl_node *node, const uint8_t *data, size_t length, uint32_t asn, bool wired, uint16_t sender)
{
  struct tl_message message;

  if(!tl_parse(&message, data, length) || !tl_node_advance(node, asn)) {
    return;
  }
  if(node->planned) {
    tl_node_receive_planned(node, &message, wired, sender);
  } else {
    tl_node_receive_routed(node, &message, wired);
  }
}

static uint32_t
routed_poll_at(const struct tl_node *node)
{
  uint32_t due_at = tl_buffer_due_at(&node->way.routed.buffer), flood_at = tl_flood_poll_at(&node->way.routed.flood);

  return TL_MIN(TL_MIN(due_at, flood_at), node->way.routed.merged.count > 0 ? node->merged_at : TL_NEVER);
}

uint32_t
tl_node_poll_at(const struct tl_node *node)
{
  uint32_t at = TL_NEVER, times[] = {
    node->hello_asn,
    node->alarm_asn,
    node->pending ? node->next.at : TL_NEVER,
    node->active ? node->table.lease : TL_NEVER,
    node->planned ? tl_transport_poll_at(&node->way.transport, node->asn) : routed_poll_at(node),
    node->planned ? tl_trickle_poll_at(&node->survey.trickle) : TL_NEVER,
  };

  for(unsigned i = 0; node->synced && !node->must_leave && i < sizeof(times) / sizeof(*times); i++) {
    at = TL_MIN(at, times[i]);
  }
  return at;
}

void
tl_node_poll(struct tl_node *node, uint32_t asn)
{
  if(!tl_node_advance(node, asn)) {
    return;
  }
  if(node->planned) {
    if(tl_transport_poll(&node->way.transport, asn) && node->hello_asn == TL_NEVER) {
      node->hello_gap_slots = first_gap_slots(node);
      node->hello_asn = asn;
    }
    node->must_leave = tl_bearings_leave_at(&node->way.transport.bearings) <= asn;
    if(tl_trickle_poll(&node->survey.trickle, node->address, asn)) {
      tl_node_pass_survey_on(node, 0);
    }
  }
  if(node->alarm_asn <= asn) {
    node->alarm_asn = TL_NEVER;
    if(node->is_overheard) {
      tl_survey_stop(&node->survey, asn); /* no report has named it, and its knocks need the survey's slots */
    }
    /* The answer must be back before the lease ends, however short that is. */
    start_hellos_within(node, node->active ? (node->table.lease - asn) / 2 + 1 : LAST_HELLO_SLOTS);
  }
  if(node->hello_asn <= asn) {
    tl_node_say_hello(node);
    uint32_t backoff = node->planned ? PLANNED_HELLO_BACKOFF : ROUTED_HELLO_BACKOFF;
    uint32_t gap = node->hello_gap_slots = TL_MIN(backoff * node->hello_gap_slots, LAST_HELLO_SLOTS);
    node->hello_asn = node->asn + gap / 2 + draw(node, gap / 2);
  }
  if(!node->planned) {
    tl_node_poll_readings(node);
    tl_flood_poll(&node->way.routed.flood, node->address, asn, broadcast);
  }
}

struct tl_steering
tl_node_steering(const struct tl_node *node)
{
  return tl_bearings_steering(&node->way.transport.bearings, node->asn);
}

static bool
is_finished(const struct tl_node *node, const struct tl_action *action)
{
  return (action->role == TL_ROLE_READ || action->role == TL_ROLE_CARRIER) && node->has_finished
         && action->period == node->finished_period && action->position == node->finished_position;
}

/* In one slot a tag cell comes first, then a survey's, then a window. */
static struct tl_action
first_cell(const struct tl_node *node, uint32_t from)
{
  struct tl_action first = node->active ? tl_table_next(&node->table, from) : TL_NO_ACTION;
  struct tl_action other = tl_survey_next(&node->survey, from);

  first = other.asn < first.asn ? other : first;
  other = node->planned ? tl_transport_next(&node->way.transport, from) : TL_NO_ACTION;
  return other.asn < first.asn ? other : first;
}

struct tl_action
tl_node_next(const struct tl_node *node, uint32_t from)
{
  uint32_t horizon = TL_MIN(node->active ? node->table.lease : TL_NEVER, node->pending ? node->next.at : TL_NEVER);
  struct tl_action action = first_cell(node, from);

  while(is_finished(node, &action)) {
    action = first_cell(node, action.asn + 1);
  }
  return node->synced && action.asn < horizon ? action : TL_NO_ACTION;
}

static void
finish(struct tl_node *node, const struct tl_action *action)
{
  node->has_finished = true;
  node->finished_period = action->period;
  node->finished_position = action->position;
}

void
tl_node_finish_read(struct tl_node *node, const struct tl_action *action, int16_t value, uint32_t asn)
{
  const struct tl_plan *plan = &node->table.plan;

  if(!tl_node_advance(node, asn) || !node->has_table) {
    return;
  }
  if(value == TL_FAILED || (plan->virtual_tags && value < plan->floor_dbm)) {
    if(action->attempt + 1 < plan->attempts) {
      return;
    }
    value = TL_FAILED;
  }
  finish(node, action);
  struct tl_reading reading = { action->tag, action->period, value };
  if(node->planned) {
    tl_cargo_add(&node->way.transport.cargo, reading, true);
  } else {
    tl_buffer_add(&node->way.routed.buffer, reading, asn + 1 + tl_mix(node->address) % (plan->spread + 1u));
  }
}

/* If that was a retry, the hosts are done, and it senses no more. */
void
tl_node_finish_unasked(struct tl_node *node, const struct tl_action *action)
{
  if(action->attempt > 0) {
    finish(node, action);
  }
}

void
tl_node_frame(const struct tl_node *node, const struct tl_action *action, struct tl_writer *frame)
{
  if(action->role == TL_ROLE_PROBE) {
    tl_begin(frame, TL_PROBE, node->address, node->epoch, action->asn);
    tl_put(frame, node->survey.number, 2);
    tl_seal(frame);
  } else {
    tl_transport_frame(&node->way.transport, action, frame);
  }
}

void
tl_node_sent(struct tl_node *node, const struct tl_action *action, struct tl_reader frame, bool acknowledged)
{
  tl_transport_sent(&node->way.transport, action, frame, acknowledged);
}

void
tl_node_hear(struct tl_node *node, uint16_t address, int rssi_dbm, bool hopped)
{
  tl_survey_hear(&node->survey, node->address, address, rssi_dbm, hopped);
}
