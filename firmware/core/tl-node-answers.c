/* What a node tells the controller: its status, its radio time and its report. */
#include "tl-node-parts.h"

#define WANT_RADIO_TIME 2
#define WANT_METERED_TIME 4
#define METERED 2  /* added to a direction */
#define EMPTYING 2 /* in place of a pending digest: the table that waits is empty */
#define STATUS_ROOT 1
#define STATUS_PARENT_SILENT 2
#define STATUS_CHILD_SILENT 4
#define ROUTED_PAGE_LINKS 12
#define PLANNED_PAGE_LINKS 16

static void
begin(const struct tl_node *node, enum tl_kind kind, struct tl_writer *out)
{
  tl_begin(out, kind, node->address, node->epoch, node->asn);
}

static void
reply(struct tl_node *node, struct tl_writer *out, bool wired)
{
  tl_seal(out);
  if(node->planned && !wired) {
    tl_transport_send_up(&node->way.transport, out, node->asn, 0);
  } else {
    tl_node_send(wired ? TL_TO_SERIAL : TL_TO_CONTROLLER, out);
  }
}

static void
write_status(const struct tl_node *node, struct tl_writer *out)
{
  const struct tl_table *table = &node->table, *next = &node->next;
  const struct tl_transport *transport = node->planned ? &node->way.transport : NULL;
  uint8_t flags = node->is_root * STATUS_ROOT;

  if(transport != NULL) {
    flags |= transport->parent_silent * STATUS_PARENT_SILENT | transport->child_silent * STATUS_CHILD_SILENT;
  }
  begin(node, TL_STATUS, out);
  tl_put(out, TL_PROTOCOL, 1);
  tl_put(out, flags, 1);
  tl_put(out, node->obeyed, 4);
  tl_put(out, node->boot, 4);
  tl_put(out, transport ? tl_bearings_way_up(&transport->bearings, node->asn) : node->rpl_parent, 2);
  tl_put(out, node->active ? table->epoch : 0, 2);
  tl_put(out, node->active ? table->version : 0, 2);
  tl_put(out, node->active ? table->digest : 0, 4);
  tl_put(out, TL_MAX(node->active ? table->lease : 0, node->pending ? next->lease : 0), 4);
  tl_put(out, !node->pending ? 0 : next->digest ? next->digest : EMPTYING, 4);
  tl_put(out, node->staged_version, 2);
  tl_put(out, node->staged, 2);
  tl_put(out, TL_MAX_CELLS, 1);
  tl_put(out, TL_MAX_LINKS, 1);
  tl_put(out, transport ? TL_MAX_CARGO : TL_MAX_READINGS, 1);
  tl_put(out, transport ? TL_MAX_WINDOWS : 0, 1);
  tl_put(out, node->survey.number, 2);
  tl_put(out, (uint8_t)node->power_dbm, 1);
  tl_put(out, node->sleep_mode, 1);
  tl_put(out, transport ? transport->cargo.dropped : node->way.routed.buffer.dropped, 2);
}

/* The radio time between the two beats that mark the steady state, or since the first of them. */
static uint64_t
metered_us(const struct tl_node *node, enum tl_direction direction, enum tl_cause cause)
{
  uint64_t marked_us = node->marked_us[direction][cause], now_us = tl_platform_radio_us(direction, cause);

  return node->metering ? TL_MAX(now_us, marked_us) - marked_us : marked_us;
}

static uint32_t
metered_slots(const struct tl_node *node)
{
  return node->metering ? TL_MAX(node->asn, node->marked_slots) - node->marked_slots : node->marked_slots;
}

void
tl_node_mark(struct tl_node *node, bool metering)
{
  if(metering == node->metering) {
    return;
  }
  for(int direction = 0; direction < TL_DIRECTIONS; direction++) {
    for(int cause = 0; cause < TL_CAUSES; cause++) {
      node->marked_us[direction][cause] = metering ? tl_platform_radio_us(direction, cause)
                                          : metered_us(node, direction, cause);
    }
  }
  node->marked_slots = metering ? node->asn : metered_slots(node);
  node->metering = metering;
}

static void
write_radio_time(const struct tl_node *node, enum tl_direction direction, bool metered, struct tl_writer *out)
{
  begin(node, TL_RADIO_TIME, out);
  tl_put(out, metered ? metered_slots(node) : node->boot, 4);
  tl_put(out, direction + metered * METERED, 1);
  for(int cause = 0; cause < TL_CAUSES; cause++) {
    uint64_t us = metered ? metered_us(node, direction, cause) : tl_platform_radio_us(direction, cause);
    tl_put(out, us >> 32, 2);
    tl_put(out, us, 4);
  }
}

void
tl_node_answer(struct tl_node *node, uint8_t want, uint16_t pages, bool wired)
{
  unsigned page_links = node->planned ? PLANNED_PAGE_LINKS : ROUTED_PAGE_LINKS;
  bool surveyed = tl_survey_exists(&node->survey);
  struct tl_writer out;

  if(want & TL_WANT_STATUS || (pages && !surveyed)) {
    write_status(node, &out);
    reply(node, &out, wired);
  }
  for(int metered = 0; metered < 2; metered++) {
    for(int direction = 0; direction < TL_DIRECTIONS; direction++) {
      if(want & (metered ? WANT_METERED_TIME : WANT_RADIO_TIME)) {
        write_radio_time(node, direction, metered, &out);
        reply(node, &out, wired);
      }
    }
  }
  if(!pages || !surveyed) {
    return;
  }
  tl_survey_stop(&node->survey, node->asn);
  for(unsigned page = 0; page < tl_survey_pages(&node->survey, page_links); page++) {
    if(pages >> page & 1) {
      begin(node, TL_REPORT, &out);
      tl_survey_write(&node->survey, node->address, page, page_links, &out);
      reply(node, &out, wired);
    }
  }
}

void
tl_node_say_hello(struct tl_node *node)
{
  struct tl_writer hello;

  write_status(node, &hello);
  tl_seal(&hello);
  if(node->planned) {
    tl_transport_say_hello(&node->way.transport, &hello, node->asn);
  } else {
    tl_node_send(TL_TO_CONTROLLER, &hello);
  }
  tl_node_send(TL_TO_SERIAL, &hello);
}
