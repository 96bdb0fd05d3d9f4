/*
 * A node's side of the loop, without I/O: messages and slot numbers in, messages and slot roles out.
 * It is the same machine as control/node/, which explains it, and a test holds the two to identical answers.
 * Nothing here is reentrant, so call it from one context only.
 */
#ifndef TL_NODE_H_
#define TL_NODE_H_

#include "tl-flood.h"
#include "tl-meter.h"
#include "tl-planned.h"
#include "tl-readings.h"
#include "tl-survey.h"

struct tl_node {
  uint16_t address;
  bool planned, is_root;
  /* The platform keeps these two up to date. */
  int8_t power_dbm;
  uint8_t sleep_mode;

  bool synced;
  bool must_leave; /* it has no route to a root: leave the network, call tl_node_leave(), and scan */
  bool booted, wired, had_parent, has_table, active, pending, has_finished, metering;
  bool is_overheard; /* in a broadcast survey, whose reports do the work of its hellos */
  uint16_t epoch, rpl_parent, staged_version;
  uint16_t staged; /* bytes in `next` that are not yet committed */
  uint32_t asn, boot, obeyed, hello_asn, hello_gap_slots, alarm_asn, merged_at;

  /* The cell that needs no more attempts. */
  uint16_t finished_position;
  uint32_t finished_period;

  /* While `metering` these are the readings at its start, and afterwards the differences. */
  uint32_t marked_slots;
  uint64_t marked_us[TL_DIRECTIONS][TL_CAUSES];

  struct tl_table table; /* the last to be active, under which the held readings were taken */
  struct tl_table next;
  struct tl_survey survey;
  union {
    struct tl_transport transport; /* if `planned` */
    struct {
      struct tl_flood flood;
      struct tl_buffer buffer;
      struct tl_frame merged;
    } routed;
  } way;
};

/* The platform supplies these two, and tl_platform_send(). None of them may call back into the node. */
/* Set the nearest power that the radio has, and return it. */
int8_t tl_platform_set_power(int8_t power_dbm);
uint64_t tl_platform_radio_us(enum tl_direction direction, enum tl_cause cause);

/* A `planned` node's network runs the planned schedule. A root has the controller at its serial port. */
void tl_node_init(struct tl_node *node, uint16_t address, int8_t power_dbm, bool planned, bool is_root);
/* TSCH has synchronised, for the first time or again, to a beacon of `time_source`. */
void tl_node_join(struct tl_node *node, uint32_t asn, uint16_t time_source);
/* TSCH has lost synchronisation: cells and timers are suspended until the next join. */
void tl_node_leave(struct tl_node *node);
/* RPL has chosen a parent or, with 0, has lost its last. */
void tl_node_set_parent(struct tl_node *node, uint16_t address, uint32_t asn);
void tl_node_hear_beacon(struct tl_node *node, uint16_t sender, uint32_t asn);
/* Take a message from the neighbour `sender` or, if `wired`, from a line on the node's own port. */
void tl_node_receive(struct tl_node *node, const uint8_t *data, size_t length, uint32_t asn, bool wired,
                     uint16_t sender);
/* The slot at which tl_node_poll() next has work, or TL_NEVER. */
uint32_t tl_node_poll_at(const struct tl_node *node);
void tl_node_poll(struct tl_node *node, uint32_t asn);
/* For a planned node only. */
struct tl_steering tl_node_steering(const struct tl_node *node);

/*
 * The first cell at or after `from`, unless a call changes things before it. It looks no further than the
 * slot in which a table starts or ends, and tl_node_poll_at() is no later than that.
 */
struct tl_action tl_node_next(const struct tl_node *node, uint32_t from);
/* Record a tag's answer or TL_FAILED. For a virtual tag, `value` is the carrier's strength in dBm. */
void tl_node_finish_read(struct tl_node *node, const struct tl_action *action, int16_t value, uint32_t asn);
/* A carrier heard no request. */
void tl_node_finish_unasked(struct tl_node *node, const struct tl_action *action);
/* The payload to send in a probe, send or broadcast cell. */
void tl_node_frame(const struct tl_node *node, const struct tl_action *action, struct tl_writer *frame);
/* How the attempt at `frame` in a send cell went. */
void tl_node_sent(struct tl_node *node, const struct tl_action *action, struct tl_reader frame, bool acknowledged);
/* A probe of the node `address` arrived in a listen cell, whose `hops` is `hopped`. */
void tl_node_hear(struct tl_node *node, uint16_t address, int rssi_dbm, bool hopped);

#endif /* TL_NODE_H_ */
