/* What a node does with the messages that it receives. */
#include "tl-node-parts.h"

#include <string.h>

#define FORGOTTEN_SLOTS 131072

/* Adopt `epoch` if it is newer (RFC 1982), and say whether it is now ours. Epoch 0 only ever asks. */
static bool
follow(struct tl_node *node, uint16_t epoch)
{
  uint16_t ahead = epoch - node->epoch;

  if(epoch != 0 && (node->epoch == 0 || (ahead > 0 && ahead < 0x8000))) {
    if(node->epoch != 0) {
      tl_node_start_hellos(node);
    }
    node->epoch = epoch;
    node->staged = 0;
  }
  return epoch != 0 && epoch == node->epoch;
}

static bool
stage(struct tl_node *node, uint16_t version, uint16_t offset, struct tl_reader part)
{
  if((offset > 0 && (version != node->staged_version || offset > node->staged)) || offset + part.left > TL_TABLE_BYTES) {
    return false;
  }
  /* The pending table's bytes lie where these go, since a node has room for two tables. */
  node->pending = false;
  node->staged_version = version;
  node->staged = offset + part.left;
  memcpy(node->next.bytes + offset, part.at, part.left);
  return true;
}

static void
commit(struct tl_node *node, uint16_t version, uint16_t offset, struct tl_reader body)
{
  struct tl_table *next = &node->next;
  uint32_t at = tl_get(&body, 4), lease = tl_get(&body, 4);

  if(!stage(node, version, offset, body)) {
    return;
  }
  if(node->staged > 0) {
    node->pending = tl_table_load(next, node->staged) && node->planned == (next->timetable.cycles > 0);
  } else { /* the empty table keeps the plan, by which the held readings are still sent */
    node->pending = node->has_table;
    next->plan = node->table.plan;
    next->digest = next->timetable.cycles = 0;
  }
  node->staged = 0;
  next->epoch = node->epoch;
  next->version = version;
  next->at = at;
  next->lease = lease;
  tl_node_advance(node, node->asn);
}

static void
renew(struct tl_node *node, uint32_t lease, const struct tl_reader *withheld, uint16_t epoch)
{
  struct tl_table *tables[] = { node->active ? &node->table : NULL, node->pending ? &node->next : NULL };

  for(int i = 0; i < 2 && !tl_has_folded_bit(withheld, node->address); i++) {
    if(tables[i] != NULL && tables[i]->epoch == epoch && lease > tables[i]->lease) {
      tables[i]->lease = lease;
      tl_node_set_lease_alarm(node);
    }
  }
}

/* A command has come. If by a parent that RPL has since left, its answer may well be lost. */
static void
end_hellos(struct tl_node *node, bool brings_table)
{
  struct tl_transport *transport = node->planned ? &node->way.transport : NULL;

  if(transport != NULL && !node->active) {
    node->alarm_asn = node->asn + FORGOTTEN_SLOTS; /* it must not stay awake for ever */
  }
  if(transport != NULL && tl_bearings_is_misrouted(&transport->bearings) && !brings_table && !node->is_overheard) {
    return;
  }
  node->hello_asn = TL_NEVER;
  if(transport != NULL) {
    tl_transport_take_command(transport);
  }
}

void
tl_node_pass_survey_on(const struct tl_node *node, uint16_t hop)
{
  struct tl_writer out;

  tl_begin(&out, TL_SURVEY, TL_EVERYONE, node->epoch, node->asn);
  tl_survey_write_command(&node->survey, &out);
  tl_seal(&out);
  tl_platform_send(hop ? TL_TO_HOP : TL_TO_NEIGHBOURS, hop, out.data, out.length);
}

static void
begin_survey(struct tl_node *node, struct tl_reader command, bool overheard)
{
  if(tl_survey_begin(&node->survey, node->address, command, overheard, node->asn)) {
    node->is_overheard = node->planned && node->asn < node->survey.quiet_until;
  }
}

/* Join a broadcast survey, if the node has had neither a survey nor a table. */
static void
overhear_survey(struct tl_node *node, const struct tl_message *message)
{
  struct tl_reader body = message->body, last_field = { body.at + body.left - 4, 4 };
  bool is_broadcast = tl_get(&last_field, 4) != 0;

  if(tl_survey_exists(&node->survey)) {
    if(tl_get(&body, 2) == node->survey.number) {
      tl_trickle_hear(&node->survey.trickle, node->asn);
    }
  } else if(!node->has_table && !node->pending && is_broadcast && follow(node, message->epoch)) {
    begin_survey(node, body, true);
    if(node->is_overheard) {
      tl_transport_take_command(&node->way.transport);
      node->hello_asn = TL_NEVER;
      node->alarm_asn = node->asn + FORGOTTEN_SLOTS;
    }
  }
}

static void
obey(struct tl_node *node, struct tl_message *message, bool wired)
{
  struct tl_reader *body = &message->body;
  bool mine = message->node == node->address;
  bool fresh = follow(node, message->epoch) && mine && message->stamp > node->obeyed;

  if(message->kind == TL_LEAD) {
    uint16_t version = tl_get(body, 2), offset = tl_get(body, 2);
    if(fresh) {
      stage(node, version, offset, *body);
    }
    return;
  }
  if(fresh) {
    node->obeyed = message->stamp;
    node->wired = wired;
    end_hellos(node, message->kind == TL_STAGE || message->kind == TL_COMMIT);
  }
  if(message->kind == TL_QUERY && message->flood && !mine) {
    tl_node_start_hellos(node); /* a roll call: everyone answering at once would jam the mesh */
  } else if(message->kind == TL_QUERY) {
    uint8_t want = tl_get(body, 1);
    tl_node_answer(node, want, tl_get(body, 2), wired);
  } else if(message->kind == TL_ACK && !node->planned && node->has_table && node->table.epoch == message->epoch) {
    tl_buffer_acknowledge(&node->way.routed.buffer, body, node->asn + node->table.plan.retry);
  } else if(message->kind == TL_RENEW) {
    uint32_t lease = tl_get(body, 4);
    renew(node, lease, body, message->epoch);
  } else if(message->kind == TL_SURVEY && fresh) {
    begin_survey(node, *body, false);
  } else if(message->kind == TL_SET_POWER && fresh) {
    node->power_dbm = tl_platform_set_power((int8_t)tl_get(body, 1));
  } else if((message->kind == TL_STAGE || message->kind == TL_COMMIT) && fresh) {
    uint16_t version = tl_get(body, 2), offset = tl_get(body, 2);
    if(message->kind == TL_STAGE) {
      stage(node, version, offset, *body);
    } else {
      commit(node, version, offset, *body);
    }
  }
  if(mine && message->kind != TL_QUERY && message->kind != TL_ACK) {
    tl_node_answer(node, TL_WANT_STATUS, 0, wired);
  }
}

static void
take_beat(struct tl_node *node, const struct tl_message *message, uint16_t sender)
{
  struct tl_beat beat;

  tl_beat_read(&beat, message->body);
  if(!tl_transport_take_beat(&node->way.transport, message, &beat, sender, node->asn)) {
    return;
  }
  follow(node, message->epoch);
  renew(node, beat.lease, &beat.withheld, message->epoch);
  tl_node_mark(node, beat.metering);
  if(node->has_table && node->table.epoch == message->epoch) {
    tl_cargo_acknowledge(&node->way.transport.cargo, &beat);
  }
}

/* A beat is none here, since it is not obeyed as the others are. */
static bool
is_command(const struct tl_message *message)
{
  return message->kind < TL_BEAT || message->kind == TL_LEAD;
}

static bool
is_command_for(const struct tl_node *node, const struct tl_message *message)
{
  return is_command(message) && (message->node == node->address || message->node == TL_EVERYONE);
}

void
tl_node_receive_planned(struct tl_node *node, struct tl_message *message, bool wired, uint16_t sender)
{
  struct tl_transport *transport = &node->way.transport;
  struct tl_writer inner;

  if(sender) {
    tl_bearings_hear(&transport->bearings, sender, node->asn);
  }
  if(message->kind == TL_RELAY) {
    if(node->is_overheard && sender && tl_survey_is_missed_by(&node->survey, message->body, node->asn)) {
      tl_node_pass_survey_on(node, sender);
      return;
    }
    if(!tl_transport_relay(transport, message, sender, node->asn, &inner)
       || !tl_parse(message, inner.data, inner.length)) {
      return;
    }
    wired = false;
    sender = 0;
  }
  if(message->kind == TL_BATCH) {
    tl_transport_take_batch(transport, message, node->asn);
  } else if(message->kind == TL_BEAT) {
    take_beat(node, message, sender);
  } else if(message->kind == TL_SURVEY && message->node == TL_EVERYONE) {
    overhear_survey(node, message);
  } else if(is_command_for(node, message)) {
    obey(node, message, wired);
  }
}

void
tl_node_receive_routed(struct tl_node *node, struct tl_message *message, bool wired)
{
  bool spreads = is_command(message) && message->flood && !wired;

  if(spreads && !tl_flood_accept(&node->way.routed.flood, node->address, message, node->asn)) {
    return;
  }
  if(message->kind == TL_READINGS) {
    tl_node_merge_readings(node, message);
  } else if(is_command_for(node, message)) {
    obey(node, message, wired);
  }
}
