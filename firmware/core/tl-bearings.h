/*
 * Where a planned network's node stands: whom it follows, whether it sleeps, and when it gives up and leaves.
 * control/node/bearings.py explains the states.
 */
#ifndef TL_BEARINGS_H_
#define TL_BEARINGS_H_

#include "tl-table.h"

struct tl_bearings {
  struct tl_timetable timetable; /* the running one, or all zeros */
  bool is_root, attached, loops, may_beckon;
  uint8_t failed_knocks;
  uint16_t rpl_parent, guide, upstream, downstream;
  uint32_t upstream_until_asn, vouched_until_asn, trusts_rpl_until_asn, beckons_until_asn;
  uint32_t brisk_until_asn, upstream_brisk_until_asn, downstream_brisk_until_asn;
  uint32_t guide_heard_asn, time_heard_asn, evidence_asn, routed_since_asn;
  uint32_t lost_asn; /* once it is lost, the slot in which it leaves; until then TL_NEVER */
};

/* TSCH has synchronised to a beacon of `guide`. */
void tl_bearings_join(struct tl_bearings *bearings, uint16_t guide, uint32_t asn);
/* It has joined again after a scan, and its subtree may still be scanning. */
void tl_bearings_beckon(struct tl_bearings *bearings, uint32_t asn);
void tl_bearings_set_rpl_parent(struct tl_bearings *bearings, uint16_t parent, uint32_t asn);
void tl_bearings_hear_beacon(struct tl_bearings *bearings, uint16_t sender, uint32_t asn);
/* Any frame of `sender` has arrived, an acknowledgement included. */
void tl_bearings_hear(struct tl_bearings *bearings, uint16_t sender, uint32_t asn);
/* A command has come by way of `sender`, for this node or for one beyond it. */
void tl_bearings_hear_command(struct tl_bearings *bearings, uint16_t sender, uint32_t asn);
/* A message for the controller has come by way of `sender`. */
void tl_bearings_hear_answer(struct tl_bearings *bearings, uint16_t sender, uint32_t asn);
/* The parent has brought a new beat. */
void tl_bearings_hear_news(struct tl_bearings *bearings, uint32_t awake_until, uint32_t asn);
/* A message has run out of hops here. */
void tl_bearings_meet_loop(struct tl_bearings *bearings, uint32_t asn);
void tl_bearings_knocked(struct tl_bearings *bearings, bool acknowledged);

/* Whether it has gone without evidence for as long as two clocks can take to part. */
bool tl_bearings_may_have_strayed(const struct tl_bearings *bearings, uint32_t asn);
/* Whether it is forming, and the last command came by another neighbour than its RPL parent. */
bool tl_bearings_is_misrouted(const struct tl_bearings *bearings);
/* The neighbour at which to knock, or 0. */
uint16_t tl_bearings_knocks_at(const struct tl_bearings *bearings);
/* The neighbour towards the root that should be listening in its unicast cell now, or 0. */
uint16_t tl_bearings_waking_hop(const struct tl_bearings *bearings, uint32_t asn);
/* The neighbour that the controller can count on as the last hop to this node. */
uint16_t tl_bearings_way_up(const struct tl_bearings *bearings, uint32_t asn);
/* The slot in which the node should leave the network and scan, unless it hears more; or TL_NEVER. */
uint32_t tl_bearings_leave_at(const struct tl_bearings *bearings);
struct tl_steering tl_bearings_steering(const struct tl_bearings *bearings, uint32_t asn);
/* The first slot after `asn` in which the steering may change by itself, or TL_NEVER. */
uint32_t tl_bearings_changes_at(const struct tl_bearings *bearings, uint32_t asn);

#endif /* TL_BEARINGS_H_ */
