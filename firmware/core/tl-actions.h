/* What a node asks of its platform, as in control/node/actions.py. */
#ifndef TL_ACTIONS_H_
#define TL_ACTIONS_H_

#include "tl-wire.h"

#define TL_MAX_HOPS 64

/* At a root, the first two lead to the controller itself. */
enum tl_route {
  TL_TO_CONTROLLER, /* routed to the root */
  TL_TO_PARENT,     /* one hop, to RPL's parent */
  TL_TO_NEIGHBOURS, /* one broadcast */
  TL_TO_SERIAL,     /* a line on the node's own port */
  TL_TO_HOP         /* one hop, to the neighbour `hop` in its unicast cell */
};

enum tl_role {
  TL_ROLE_NONE,
  TL_ROLE_READ,
  TL_ROLE_CARRIER,  /* sense for a request, and emit if there is one */
  TL_ROLE_PROBE,
  TL_ROLE_LISTEN,   /* for probes */
  TL_ROLE_SEND,     /* one attempt at tl_node_frame() to `peer`, then tl_node_sent() */
  TL_ROLE_RECEIVE,  /* listen for one frame, and acknowledge it if it is a unicast */
  TL_ROLE_BROADCAST /* tl_node_frame(), once */
};

/* What to do in the slot `asn`. Reads and carriers go on through the next one. */
struct tl_action {
  uint32_t asn, period;
  uint16_t tag, position, peer;
  uint8_t role, attempt;
  uint8_t channel; /* with `hops`, a channel offset in TSCH's hopping sequence */
  bool hops;
  /* From the plan, for a read or a carrier. */
  bool virtual_tag;
  int8_t floor_dbm;
  uint8_t reply_offset;
};

#define TL_NO_ACTION ((struct tl_action){ .asn = TL_NEVER })

/* How a planned network's node wants TSCH and RPL to behave. It can change with any call to the node. */
struct tl_steering {
  uint16_t parent;      /* the next hop of the nodes' own traffic; with 0 RPL runs and chooses */
  uint16_t time_source; /* 0 for none */
  bool keeps_alive;     /* whether TSCH sends it keep-alives, and leaves if they go unanswered */
  uint8_t beacon_s;     /* the gap between beacons; 0 for none */
  bool hears_shared_cell;
  uint8_t own_stride;    /* it listens in its unicast cell of every so many frames; with 0, never */
  uint8_t parent_stride; /* the stride with which it sends to `parent`; with 0, such frames are dropped */
  uint8_t other_stride;  /* the same for any other neighbour */
  bool brisk;            /* whether it listens in all three unicast slots of each frame */
  uint16_t brisk_neighbours[2]; /* those that are known to, and to which it sends in all three; 0 is none */
};

/* The platform supplies this. It must not call back into the node. */
void tl_platform_send(enum tl_route route, uint16_t hop, const uint8_t *data, size_t length);

#endif /* TL_ACTIONS_H_ */
