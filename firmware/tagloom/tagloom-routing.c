/*
 * The nodes' own packets on a planned network. RPL Lite forms the network, and this driver stands before it.
 *
 * Once a node has a timetable, it leaves RPL's DODAG, and RPL's messages are dropped both ways. Packets go up by
 * a default route to the planned parent, and down by RPL's source routing header. The root needs no DAOs for
 * that, since every status and every table passes through it.
 *
 * A node that joined a sleeping network may never have heard the root's address. So the root also answers to
 * that of the short address 0, which no node has.
 */
#include "tagloom-private.h"

#if TAGLOOM_CONF_PLANNED

#include "net/ipv6/uip-ds6.h"
#include "net/ipv6/uip-icmp6.h"
#include "net/ipv6/uip-sr.h"
#include "net/link-stats.h"
#include "net/netstack.h"
#include "net/routing/rpl-lite/rpl.h"

#define ANY_ROOT 0
/* Where these lie in a status's body, and in a table's bytes. */
#define STATUS_PARENT_AT 10
#define TABLE_PARENT_AT 29
/* A route's lifetime tells where its parent came from. Neither ever ends. */
#define FROM_TABLE UIP_SR_INFINITE_LIFETIME
#define FROM_STATUS (UIP_SR_INFINITE_LIFETIME - 1)

extern const struct routing_driver rpl_lite_driver;

static uint16_t planned_parent;

static void
global_address(uip_ipaddr_t *ip, uint16_t address)
{
  uip_ip6addr(ip, 0, 0, 0, 0, 0, 0x00ff, 0xfe00, address);
  memcpy(ip, uip_ds6_default_prefix(), 8);
}

/*--- Forming ---------------------------------------------------------------*/

/* sim/rpl/forming.py explains these. */
#define FREE_ETX 7
#define WEAK_DBM (-76)
#define WEAK_DB_PER_HOP 2
#define MOST_MORE_HOPS 5

const struct link_stats *__real_rpl_neighbor_get_link_stats(rpl_nbr_t *);

static int32_t
surcharge(int32_t excess)
{
  return TL_MIN(TL_MAX(excess, 0), MOST_MORE_HOPS * LINK_STATS_ETX_DIVISOR);
}

/* MRHOF takes a link's cost from its ETX here. It is handed the cost in hops of the model's forming objective. */
const struct link_stats *
__wrap_rpl_neighbor_get_link_stats(rpl_nbr_t *neighbour)
{
  static struct link_stats costed;
  const struct link_stats *stats = __real_rpl_neighbor_get_link_stats(neighbour);
  const int32_t hop = LINK_STATS_ETX_DIVISOR;

  if(stats == NULL) {
    return NULL;
  }
  costed = *stats;
  costed.etx = hop + surcharge(hop * (WEAK_DBM - stats->rssi) / WEAK_DB_PER_HOP) + surcharge(stats->etx - FREE_ETX * hop);
  return &costed;
}

/*--- Resting ---------------------------------------------------------------*/

static enum netstack_ip_action
filter_input(void)
{
  bool is_rpl = UIP_IP_BUF->proto == UIP_PROTO_ICMP6 && uip_buf[UIP_IPH_LEN] == ICMP6_RPL;

  return planned_parent != 0 && is_rpl ? NETSTACK_IP_DROP : NETSTACK_IP_PROCESS;
}

static enum netstack_ip_action
filter_output(const linkaddr_t *to)
{
  return filter_input();
}

bool
tagloom_routing_rests(void)
{
  return planned_parent != 0;
}

static void
leave_dodag(void)
{
  if(curr_instance.used && !rpl_dag_root_is_root()) {
    rpl_dag_leave();
  }
}

void
tagloom_routing_steer(uint16_t parent)
{
  uip_ipaddr_t ip;

  if(parent == planned_parent) {
    return;
  }
  planned_parent = parent;
  leave_dodag();
  while(uip_ds6_defrt_head() != NULL) {
    uip_ds6_defrt_rm(uip_ds6_defrt_head());
  }
  if(parent != 0) {
    global_address(&ip, tagloom_node.address);
    uip_ds6_addr_add(&ip, 0, ADDR_AUTOCONF);
    uip_ip6addr(&ip, 0xfe80, 0, 0, 0, 0, 0x00ff, 0xfe00, parent);
    uip_ds6_defrt_add(&ip, 0);
  }
}

void
tagloom_routing_leave(void)
{
  tagloom_routing_steer(0);
  leave_dodag();
}

/* The time source is tagloom-time.c's to change. */
void
tagloom_rpl_parent_switch(rpl_nbr_t *old, rpl_nbr_t *new)
{
  process_poll(&tagloom_process);
}

/*--- The root's tree -------------------------------------------------------*/

static uint32_t
field(struct tl_reader bytes, unsigned at, unsigned length)
{
  tl_get(&bytes, at);
  return tl_get(&bytes, length);
}

/* The parent that a relayed part of a table names, or 0. */
static uint16_t
parent_in_command(struct tl_reader relay)
{
  tl_get(&relay, 2 + 2 * relay.at[1]);
  uint8_t kind = tl_get(&relay, 1);
  unsigned offset = field(relay, 2, 2);

  tl_get(&relay, kind == TL_COMMIT ? 12 : 4);
  bool is_part = kind == TL_LEAD || kind == TL_STAGE || kind == TL_COMMIT;
  if(!is_part || offset > TABLE_PARENT_AT || offset + relay.left < TABLE_PARENT_AT + 2) {
    return 0;
  }
  return field(relay, TABLE_PARENT_AT - offset, 2);
}

static bool
has_planned_route(const uip_ipaddr_t *ip)
{
  const uip_sr_node_t *node = uip_sr_get_node(NULL, ip);

  return node != NULL && node->parent != NULL && node->lifetime == FROM_TABLE;
}

/* A status names the way by which commands last came. Packets take that way only until a table names a parent. */
void
tagloom_routing_learn(const uint8_t *data, size_t length)
{
  struct tl_message message;
  uip_ipaddr_t child_ip, parent_ip;

  if(!tagloom_node.is_root || length == 0 || (data[0] != TL_RELAY && data[0] != TL_STATUS)
     || !tl_parse(&message, data, length)) {
    return;
  }
  bool is_command = message.kind == TL_RELAY;
  uint16_t parent = is_command ? parent_in_command(message.body) : field(message.body, STATUS_PARENT_AT, 2);
  global_address(&child_ip, message.node);
  if(parent != 0 && parent != message.node && (is_command || !has_planned_route(&child_ip))) {
    uint32_t lifetime = is_command ? FROM_TABLE : FROM_STATUS;
    global_address(&parent_ip, parent);
    /* Without a parent first: a tree that changes node by node has loops for a while, which would be refused. */
    uip_sr_update_node(NULL, &child_ip, NULL, lifetime);
    uip_sr_update_node(NULL, &child_ip, &parent_ip, lifetime);
  }
}

/*--- The driver ------------------------------------------------------------*/

static void
init(void)
{
  static struct netstack_ip_packet_processor filter = { NULL, filter_input, filter_output };

  rpl_lite_driver.init();
  netstack_ip_packet_processor_add(&filter);
}

static int
root_start(void)
{
  int result = rpl_lite_driver.root_start();
  uip_ipaddr_t ip;

  global_address(&ip, ANY_ROOT);
  uip_ds6_addr_t *any_root = uip_ds6_addr_add(&ip, 0, ADDR_MANUAL);
  if(any_root != NULL) {
    any_root->state = ADDR_DEPRECATED; /* so that it is never a packet's source */
  }
  return result;
}

static int
get_root_ipaddr(uip_ipaddr_t *ip)
{
  if(planned_parent != 0 && ip != NULL) {
    global_address(ip, ANY_ROOT);
    return true;
  }
  return rpl_dag_get_root_ipaddr(ip);
}

static int
has_route(void)
{
  return tagloom_parent() != 0 || rpl_dag_root_is_root();
}

/* A child that is still forming adds RPL's option to its packets, whose ranks mean nothing to a node at rest. */
static int
hbh_update(uint8_t *header, int option_offset)
{
  return planned_parent != 0 || rpl_ext_header_hbh_update(header, option_offset);
}

static int
srh_get_next_hop(uip_ipaddr_t *ip)
{
  if(planned_parent == 0 || uipbuf_search_header(uip_buf, uip_len, UIP_PROTO_ROUTING) == NULL) {
    return rpl_ext_header_srh_get_next_hop(ip);
  }
  uip_ipaddr_copy(ip, &UIP_IP_BUF->destipaddr);
  uip_create_linklocal_prefix(ip);
  return true;
}

static int
get_sr_node_ipaddr(uip_ipaddr_t *ip, const uip_sr_node_t *node)
{
  return rpl_lite_driver.get_sr_node_ipaddr(ip, node);
}

/* RPL Lite has no use for these two either. */
static void neighbor_state_changed(uip_ds6_nbr_t *neighbour) {}
static void drop_route(uip_ds6_route_t *route) {}

const struct routing_driver tagloom_routing = {
  .name = "RPL Lite, planned by tagloom",
  .init = init,
  .root_set_prefix = rpl_dag_root_set_prefix,
  .root_start = root_start,
  .node_is_root = rpl_dag_root_is_root,
  .get_root_ipaddr = get_root_ipaddr,
  .get_sr_node_ipaddr = get_sr_node_ipaddr,
  .leave_network = rpl_dag_poison_and_leave,
  .node_has_joined = has_route,
  .node_is_reachable = has_route,
  .global_repair = rpl_global_repair,
  .local_repair = rpl_local_repair,
  .ext_header_remove = rpl_ext_header_remove,
  .ext_header_update = rpl_ext_header_update,
  .ext_header_hbh_update = hbh_update,
  .ext_header_srh_update = rpl_ext_header_srh_update,
  .ext_header_srh_get_next_hop = srh_get_next_hop,
  .link_callback = rpl_link_callback,
  .neighbor_state_changed = neighbor_state_changed,
  .drop_route = drop_route,
  .is_in_leaf_mode = rpl_get_leaf_only,
};

#else /* TAGLOOM_CONF_PLANNED */

#if ROUTING_CONF_RPL_LITE
const struct link_stats *__real_rpl_neighbor_get_link_stats(void *);
const struct link_stats *__wrap_rpl_neighbor_get_link_stats(void *neighbour)
{
  return __real_rpl_neighbor_get_link_stats(neighbour);
}
#endif

void tagloom_routing_steer(uint16_t parent) {}
bool tagloom_routing_rests(void) { return false; }
void tagloom_routing_leave(void) {}
void tagloom_routing_learn(const uint8_t *data, size_t length) {}

#endif /* TAGLOOM_CONF_PLANNED */
