#include "tl-bearings.h"

/* control/node/bearings.py says what each is for. */
#define COMMANDED_SLOTS 3000
#define BRISK_SLOTS 2000
#define KNOWN_BRISK_SLOTS 1500
#define VOUCHED_SLOTS 12000
#define FIRST_PARENT_SLOTS 30000
#define GUIDE_SLOTS 2000
#define GUIDE_KNOCKS 4
#define SILENT_SLOTS 20000
#define ROUTELESS_SLOTS 30000
#define LEAST_LOST_SLOTS 9000
#define BEATS_IN_TWO_GUARDS 5
#define BEACON_STEP_SLOTS 1600
#define BECKONING_SLOTS 3200
#define SLOWEST_BEACON_S 16
#define ROOT_BEACON_S 2
#define AWAKE_BEACON_SPEEDUP 4

static bool
has_timetable(const struct tl_bearings *bearings)
{
  return bearings->timetable.cycles > 0;
}

static uint16_t
time_source(const struct tl_bearings *bearings)
{
  if(bearings->rpl_parent) {
    return bearings->vouched_until_asn ? bearings->upstream : bearings->rpl_parent;
  }
  return bearings->guide ? bearings->guide : bearings->timetable.parent;
}

static bool
has_route(const struct tl_bearings *bearings, uint32_t asn)
{
  return bearings->rpl_parent != 0 || asn < bearings->vouched_until_asn;
}

static unsigned
forming_beacon_s(const struct tl_bearings *bearings, uint32_t asn)
{
  uint32_t steps = (asn - bearings->routed_since_asn) / BEACON_STEP_SLOTS;
  unsigned gap_s = 1;

  while(gap_s <= steps && gap_s < SLOWEST_BEACON_S) {
    gap_s *= 2;
  }
  bool trusts_rpl = bearings->rpl_parent && asn < bearings->trusts_rpl_until_asn;
  return trusts_rpl || asn < bearings->vouched_until_asn || asn < bearings->beckons_until_asn ? gap_s : 0;
}

static void
follow(struct tl_bearings *bearings, uint16_t guide, uint32_t asn)
{
  bearings->guide = guide;
  bearings->failed_knocks = 0;
  bearings->guide_heard_asn = bearings->time_heard_asn = asn;
}

void
tl_bearings_join(struct tl_bearings *bearings, uint16_t guide, uint32_t asn)
{
  bearings->attached = bearings->loops = false;
  bearings->rpl_parent = 0;
  bearings->lost_asn = TL_NEVER;
  bearings->upstream_until_asn = bearings->vouched_until_asn = 0;
  bearings->routed_since_asn = bearings->evidence_asn = asn;
  follow(bearings, guide, asn);
}

void
tl_bearings_beckon(struct tl_bearings *bearings, uint32_t asn)
{
  if(bearings->may_beckon) {
    bearings->may_beckon = false;
    bearings->beckons_until_asn = asn + BECKONING_SLOTS;
  }
}

void
tl_bearings_set_rpl_parent(struct tl_bearings *bearings, uint16_t parent, uint32_t asn)
{
  if(parent && !has_route(bearings, asn)) {
    bearings->routed_since_asn = asn;
  }
  if(parent && !bearings->trusts_rpl_until_asn) {
    bearings->trusts_rpl_until_asn = asn + FIRST_PARENT_SLOTS;
  }
  if(bearings->rpl_parent) {
    bearings->evidence_asn = asn;
    follow(bearings, bearings->rpl_parent, asn);
  }
  bearings->rpl_parent = parent;
}

void
tl_bearings_hear_beacon(struct tl_bearings *bearings, uint16_t sender, uint32_t asn)
{
  bool doubtful = asn >= bearings->guide_heard_asn + GUIDE_SLOTS || bearings->failed_knocks >= GUIDE_KNOCKS;

  bearings->evidence_asn = asn;
  if(!bearings->attached && sender != bearings->guide && (doubtful || !bearings->guide)) {
    follow(bearings, sender, asn);
  }
  tl_bearings_hear(bearings, sender, asn);
}

void
tl_bearings_hear(struct tl_bearings *bearings, uint16_t sender, uint32_t asn)
{
  if(sender == bearings->guide) {
    bearings->guide_heard_asn = asn;
  }
  if(sender == time_source(bearings)) {
    bearings->time_heard_asn = asn;
  }
}

void
tl_bearings_hear_command(struct tl_bearings *bearings, uint16_t sender, uint32_t asn)
{
  if(!has_route(bearings, asn)) {
    bearings->routed_since_asn = asn;
  }
  bearings->upstream = sender;
  bearings->evidence_asn = asn;
  bearings->upstream_until_asn = TL_MAX(bearings->upstream_until_asn, asn + COMMANDED_SLOTS);
  bearings->vouched_until_asn = asn + VOUCHED_SLOTS;
  bearings->brisk_until_asn = asn + BRISK_SLOTS;
  bearings->upstream_brisk_until_asn = asn + KNOWN_BRISK_SLOTS;
  if(!bearings->attached) {
    follow(bearings, sender, asn);
  }
}

void
tl_bearings_hear_answer(struct tl_bearings *bearings, uint16_t sender, uint32_t asn)
{
  if(asn < bearings->upstream_until_asn) { /* otherwise it has come in a window, from a node that sleeps */
    bearings->downstream = sender;
    bearings->downstream_brisk_until_asn = asn + KNOWN_BRISK_SLOTS;
    bearings->brisk_until_asn = asn + BRISK_SLOTS;
  }
}

void
tl_bearings_hear_news(struct tl_bearings *bearings, uint32_t awake_until, uint32_t asn)
{
  bearings->attached = bearings->may_beckon = true;
  bearings->lost_asn = TL_NEVER;
  bearings->evidence_asn = asn;
  follow(bearings, 0, asn);
  if(awake_until > asn) {
    if(bearings->upstream != bearings->timetable.parent) {
      bearings->upstream_brisk_until_asn = 0;
    }
    bearings->upstream = bearings->timetable.parent;
    bearings->upstream_until_asn = awake_until;
  }
}

void
tl_bearings_meet_loop(struct tl_bearings *bearings, uint32_t asn)
{
  bearings->loops = bearings->rpl_parent != 0 && asn >= bearings->vouched_until_asn;
}

void
tl_bearings_knocked(struct tl_bearings *bearings, bool acknowledged)
{
  bearings->failed_knocks = acknowledged ? 0 : TL_MIN(bearings->failed_knocks + 1, GUIDE_KNOCKS);
}

bool
tl_bearings_may_have_strayed(const struct tl_bearings *bearings, uint32_t asn)
{
  uint32_t gap_slots = (uint32_t)bearings->timetable.beat_gap * TL_FRAME_SLOTS / TL_PLANNED.count;

  return asn >= bearings->evidence_asn + TL_MAX(BEATS_IN_TWO_GUARDS * gap_slots / 2, LEAST_LOST_SLOTS);
}

bool
tl_bearings_is_misrouted(const struct tl_bearings *bearings)
{
  return bearings->upstream != 0 && bearings->rpl_parent != 0 && bearings->rpl_parent != bearings->upstream;
}

uint16_t
tl_bearings_knocks_at(const struct tl_bearings *bearings)
{
  if(bearings->is_root || bearings->attached) {
    return 0;
  }
  return bearings->rpl_parent ? bearings->rpl_parent : bearings->guide;
}

uint16_t
tl_bearings_waking_hop(const struct tl_bearings *bearings, uint32_t asn)
{
  if(asn < bearings->upstream_until_asn) {
    return bearings->upstream;
  }
  if(has_timetable(bearings)) {
    return 0;
  }
  return bearings->rpl_parent ? bearings->rpl_parent : bearings->guide;
}

uint16_t
tl_bearings_way_up(const struct tl_bearings *bearings, uint32_t asn)
{
  uint16_t hop = tl_bearings_waking_hop(bearings, asn), door = tl_bearings_knocks_at(bearings);

  if(bearings->is_root) {
    return 0;
  }
  if(bearings->rpl_parent) {
    return bearings->rpl_parent;
  }
  return hop ? hop : door ? door : bearings->timetable.parent;
}

uint32_t
tl_bearings_leave_at(const struct tl_bearings *bearings)
{
  if(bearings->loops) {
    return 0;
  }
  if(bearings->is_root || bearings->attached || bearings->rpl_parent) {
    return TL_NEVER;
  }
  if(bearings->lost_asn != TL_NEVER) {
    return bearings->lost_asn;
  }
  return TL_MIN(bearings->evidence_asn + ROUTELESS_SLOTS, bearings->time_heard_asn + SILENT_SLOTS);
}

struct tl_steering
tl_bearings_steering(const struct tl_bearings *bearings, uint32_t asn)
{
  const struct tl_timetable *timetable = &bearings->timetable;
  uint16_t first_parent = bearings->vouched_until_asn ? 0 : bearings->rpl_parent;
  struct tl_steering steering = {
    .hears_shared_cell = true, .own_stride = 1, .other_stride = 1, .brisk = true,
    .brisk_neighbours = {
      asn < bearings->upstream_brisk_until_asn ? bearings->upstream : first_parent,
      asn < bearings->downstream_brisk_until_asn ? bearings->downstream : 0,
    },
  };

  if(bearings->is_root) {
    steering.beacon_s = ROOT_BEACON_S;
    if(has_timetable(bearings) && asn >= bearings->vouched_until_asn) {
      steering.other_stride = timetable->child_stride;
    }
    return steering;
  }
  steering.time_source = time_source(bearings);
  steering.beacon_s = forming_beacon_s(bearings, asn);
  if(!has_timetable(bearings)) {
    steering.keeps_alive = bearings->rpl_parent != 0;
    return steering;
  }
  bool called = asn < bearings->upstream_until_asn;
  steering.parent = timetable->parent;
  steering.parent_stride = called ? 1 : timetable->parent_stride;
  if(bearings->attached) {
    steering.hears_shared_cell = false;
    steering.beacon_s = called ? TL_MAX(timetable->beacon_s / AWAKE_BEACON_SPEEDUP, 1) : timetable->beacon_s;
    steering.brisk = asn < bearings->brisk_until_asn;
    steering.own_stride = called || steering.brisk ? 1 : timetable->own_stride;
    steering.other_stride = called || steering.brisk ? 1 : timetable->child_stride;
  }
  return steering;
}

uint32_t
tl_bearings_changes_at(const struct tl_bearings *bearings, uint32_t asn)
{
  unsigned gap_s = bearings->is_root || bearings->attached ? 0 : forming_beacon_s(bearings, asn);
  uint32_t at = TL_NEVER, times[] = {
    bearings->vouched_until_asn,
    bearings->trusts_rpl_until_asn,
    bearings->beckons_until_asn,
    bearings->upstream_brisk_until_asn,
    bearings->downstream_brisk_until_asn,
    has_timetable(bearings) ? bearings->upstream_until_asn : 0, /* a forming node is awake and brisk in any case */
    has_timetable(bearings) ? bearings->brisk_until_asn : 0,
    gap_s > 0 && gap_s < SLOWEST_BEACON_S ? bearings->routed_since_asn + BEACON_STEP_SLOTS * gap_s : 0,
  };

  for(unsigned i = 0; i < sizeof(times) / sizeof(*times); i++) {
    at = times[i] > asn ? TL_MIN(at, times[i]) : at;
  }
  return at;
}
