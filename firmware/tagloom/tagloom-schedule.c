/*
 * The planned schedule's first four slots of each frame, as control/slots.py has them: the shared cell, which
 * carries beacons and RPL's broadcasts, and the unicast cells, in which TSCH's queues are served.
 *
 * A frame goes in its receiver's cell. So the interrupt needs the neighbours for which frames wait, and these
 * are noted as the frames are queued. Under an application's own schedule, all this does nothing.
 */
#include "tagloom-private.h"

#include "lib/random.h"

int __real_tsch_queue_packet_sent(struct tsch_neighbor *, struct tsch_packet *, struct tsch_link *, uint8_t);

#define ROOT_TURN_SLOTS (TL_ROOT_TURN_FRAMES * TL_FRAME_SLOTS)
#define MAX_RECEIVERS TL_MIN(QUEUEBUF_NUM, 16)

static struct tl_steering steering;
static uint16_t receivers[MAX_RECEIVERS]; /* 0 is a free place */
static uint16_t root;
static volatile uint32_t beacon_asn = TL_NEVER; /* the beacon that is queued goes at or after this slot */

void
tagloom_link_address(linkaddr_t *link, uint16_t address)
{
  /* It gives the interface identifier that RFC 6282 derives from a short address. */
  *link = (linkaddr_t){ { 0x02, 0, 0, 0xff, 0xfe, 0, address >> 8, address & 0xff } };
}

static bool
is_brisk(uint16_t address)
{
  return address == steering.brisk_neighbours[0] || address == steering.brisk_neighbours[1];
}

static unsigned
stride_to(uint16_t address)
{
  return address == root || is_brisk(address) ? 1 : address == steering.parent ? steering.parent_stride : steering.other_stride;
}

/* The neighbour's queue, unless it is empty. */
static struct tsch_neighbor *
queue_for(uint16_t address)
{
  linkaddr_t link;

  tagloom_link_address(&link, address);
  struct tsch_neighbor *neighbour = tsch_queue_get_nbr(&link);
  return neighbour != NULL && !tsch_queue_is_empty(neighbour) ? neighbour : NULL;
}

/*--- The process's side ----------------------------------------------------*/

bool
tagloom_schedule_admit(const linkaddr_t *to)
{
  uint16_t address = tagloom_link_short(to), *free = NULL;

  if(!TAGLOOM_CONF_PLANNED || address == 0 || address == TL_EVERYONE) {
    return true;
  }
  /* The node may just have been woken by the very command that it is passing on. */
  steering = tl_node_steering(&tagloom_node);
  if(stride_to(address) == 0) {
    return false;
  }
  process_poll(&tagloom_process); /* TSCH may have to wake sooner than it was told */
  for(uint16_t *receiver = receivers; receiver < receivers + MAX_RECEIVERS; receiver++) {
    if(*receiver == address) {
      return true;
    }
    free = *receiver == 0 ? receiver : free;
  }
  if(free != NULL) {
    *free = address;
  }
  return free != NULL;
}

void
tagloom_schedule_hear_root(uint16_t address)
{
  root = address;
}

/* Forget the receivers whose frames have gone, and drop the frames that no cell will carry. */
static void
tidy_receivers(void)
{
  for(uint16_t *receiver = receivers; receiver < receivers + MAX_RECEIVERS; receiver++) {
    struct tsch_neighbor *queue = *receiver != 0 ? queue_for(*receiver) : NULL;
    if(queue == NULL) {
      *receiver = 0;
    } else if(stride_to(*receiver) == 0 && !tagloom_slots_busy()) {
      while(!tsch_queue_is_empty(queue)) {
        tsch_queue_free_packet(tsch_queue_remove_packet_from_queue(queue));
      }
    }
  }
}

/* A beacon is queued as soon as the last has gone, so that a sleeping node wakes only to send it. */
static void
queue_beacon(void)
{
  uint8_t header_length, sync_offset;

  if(tsch_packet_create_eb(&header_length, &sync_offset) > 0) {
    struct tsch_packet *packet = tsch_queue_add_packet(&tsch_eb_address, 1, NULL, NULL);
    if(packet != NULL) {
      packet->tsch_sync_ie_offset = sync_offset;
      packet->header_len = header_length;
    }
  }
}

void
tagloom_schedule_steer(const struct tl_steering *wanted, uint32_t asn)
{
  uint32_t gap = TAGLOOM_SLOTS(wanted->beacon_s);
  int_master_status_t status = critical_enter();

  steering = *wanted;
  critical_exit(status);
  tidy_receivers();
  if(gap == 0 || tsch_queue_is_empty(n_eb)) {
    beacon_asn = TL_NEVER;
  }
  if(gap > 0 && tsch_queue_is_empty(n_eb)) {
    queue_beacon();
  }
  if(gap > 0 && beacon_asn > asn + gap && !tsch_queue_is_empty(n_eb)) {
    beacon_asn = asn + gap - random_rand() % (gap / 4); /* TSCH's own jitter */
  }
}

/*--- The interrupt's side --------------------------------------------------*/

static uint32_t
next_multiple(uint32_t asn, uint32_t of)
{
  return asn + (of - asn % of) % of;
}

/* The first shared cell in which this node may send. */
static uint32_t
next_shared_turn(uint32_t asn)
{
  if(tagloom_node.is_root) {
    return next_multiple(asn, ROOT_TURN_SLOTS);
  }
  asn = next_multiple(asn, TL_FRAME_SLOTS);
  return asn % ROOT_TURN_SLOTS == 0 ? asn + TL_FRAME_SLOTS : asn;
}

static uint32_t
next_beacon(uint32_t asn)
{
  if(beacon_asn == TL_NEVER || tsch_queue_is_empty(n_eb)) {
    return TL_NEVER;
  }
  if(!tagloom_node.is_root) {
    return next_shared_turn(TL_MAX(asn, beacon_asn));
  }
  /* A root beacons in each of its turns, but leaves every other one to RPL's broadcasts if any wait. */
  return next_multiple(asn, tsch_queue_is_empty(n_broadcast) ? ROOT_TURN_SLOTS : 2 * ROOT_TURN_SLOTS);
}

/* The next cell of a node that listens in all three unicast slots. */
static struct tl_turn
next_brisk_cell(uint16_t address, uint32_t asn)
{
  struct tl_turn turn = tl_next_unicast(address, 1, asn);
  bool within = asn % TL_FRAME_SLOTS >= 1 && asn % TL_FRAME_SLOTS <= TL_UNICAST_SLOTS;

  turn.asn = within ? asn : next_multiple(asn, TL_FRAME_SLOTS) + 1;
  return turn;
}

/* A root is always brisk. But until they relay, its many neighbours spread over its cells by their own addresses. */
static struct tl_turn
next_cell_of(uint16_t address, unsigned stride, uint32_t asn)
{
  if(is_brisk(address)) {
    return next_brisk_cell(address, asn);
  }
  int shift = address == root ? tagloom_node.address % TL_UNICAST_SLOTS - address % TL_UNICAST_SLOTS : 0;
  struct tl_turn turn = tl_next_unicast(address, stride, asn - shift);

  turn.asn += turn.asn != TL_NEVER ? shift : 0;
  return turn;
}

static struct tl_turn
next_own_cell(uint32_t asn)
{
  uint16_t address = tagloom_node.address;

  return steering.brisk ? next_brisk_cell(address, asn) : tl_next_unicast(address, steering.own_stride, asn);
}

uint32_t
tagloom_schedule_next(uint32_t asn)
{
  if(!TAGLOOM_CONF_PLANNED) {
    return TL_NEVER;
  }
  uint32_t first = TL_NEVER, times[] = {
    steering.hears_shared_cell || !tsch_queue_is_empty(n_broadcast) ? next_multiple(asn, TL_FRAME_SLOTS) : TL_NEVER,
    next_beacon(asn),
    next_own_cell(asn).asn,
  };

  for(unsigned i = 0; i < sizeof(times) / sizeof(*times); i++) {
    first = TL_MIN(first, times[i]);
  }
  for(const uint16_t *receiver = receivers; receiver < receivers + MAX_RECEIVERS; receiver++) {
    if(*receiver != 0) {
      uint32_t at = next_cell_of(*receiver, stride_to(*receiver), asn).asn;
      first = TL_MIN(first, at);
    }
  }
  return first;
}

static void
fill_shared(uint32_t asn, struct tsch_link *link)
{
  linkaddr_copy(&link->addr, &tsch_broadcast_address);
  if(next_beacon(asn) == asn) {
    tsch_join_priority = !tagloom_node.is_root; /* all that it tells here is who is a root */
    link->link_type = LINK_TYPE_ADVERTISING_ONLY;
    link->link_options = LINK_OPTION_TX;
  } else if(next_shared_turn(asn) == asn && !tsch_queue_is_empty(n_broadcast)) {
    link->link_options = LINK_OPTION_TX;
  } else if(steering.hears_shared_cell) {
    link->link_options = LINK_OPTION_RX;
  }
}

static void
fill_unicast(uint32_t asn, struct tsch_link *link)
{
  struct tl_turn own = next_own_cell(asn);

  if(own.asn == asn) {
    link->link_options = LINK_OPTION_RX;
    link->channel_offset = own.channel_offset;
  }
  for(const uint16_t *receiver = receivers; receiver < receivers + MAX_RECEIVERS; receiver++) {
    if(*receiver == 0) {
      continue;
    }
    struct tl_turn turn = next_cell_of(*receiver, stride_to(*receiver), asn);
    struct tsch_neighbor *queue = turn.asn == asn ? queue_for(*receiver) : NULL;
    if(queue != NULL && queue->backoff_window > 0) {
      queue->backoff_window--;
    } else if(queue != NULL && link->link_options != LINK_OPTION_TX) {
      tagloom_link_address(&link->addr, *receiver);
      link->link_options = LINK_OPTION_TX;
      link->channel_offset = turn.channel_offset;
    }
  }
}

void
tagloom_schedule_fill(uint32_t asn, struct tsch_link *link)
{
  if(TAGLOOM_CONF_PLANNED && asn % TL_FRAME_SLOTS == 0) {
    fill_shared(asn, link);
  } else if(TAGLOOM_CONF_PLANNED && asn % TL_FRAME_SLOTS <= TL_UNICAST_SLOTS) {
    fill_unicast(asn, link);
  }
}

int
tagloom_schedule_sent(struct tsch_neighbor *neighbour, struct tsch_packet *packet, struct tsch_link *link,
                      uint8_t status)
{
  if(!TAGLOOM_CONF_PLANNED) {
    return __real_tsch_queue_packet_sent(neighbour, packet, link, status);
  }
  /* TSCH draws a back-off only for a shared link, and one more than it means, to count this slot. */
  struct tsch_link shared = { .link_options = LINK_OPTION_TX | LINK_OPTION_SHARED };
  int queued = __real_tsch_queue_packet_sent(neighbour, packet, &shared, status);
  neighbour->backoff_window -= neighbour->backoff_window > 0;
  if(!queued) {
    process_poll(&tagloom_process);
  }
  return queued;
}
