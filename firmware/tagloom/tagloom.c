/* The process that owns the node: it feeds it messages, time and what cells found, and sends what it says. */
#include "tagloom-private.h"

#include "dev/serial-line.h"
#include "net/ipv6/uip-ds6.h"
#include "net/ipv6/uip-udp-packet.h"

#include <stdio.h>

/* Under an application's own schedule RPL's callback may be taken, so a change of parent is found by looking. */
#define LOOK_EVERY CLOCK_SECOND
/* There, a node leaves after this long without a route. Only a route that has lasted STEADY_S stops the count. */
#define ROUTELESS_S 300
#define STEADY_S 120

PROCESS(tagloom_process, "tagloom");
/* Apart, since datagrams also arrive while the first is running. simple-udp would cost a copy of uIP's buffer. */
PROCESS(tagloom_udp_process, "tagloom udp");

struct tl_node tagloom_node;
static struct uip_udp_conn *udp;
static uint16_t joined_by; /* the sender of the last beacon that a scan heard */

/*
 * Answering from within the stack's receive path would come close to a Firefly's fixed 2 kB of stack.
 * Each arrival polls the process, so the inbox is empty by the time that the processor sleeps.
 */
static struct arrival {
  uint32_t asn;
  uint16_t sender;
  int8_t rssi_dbm;
  struct tl_writer message; /* empty for a beacon */
} inbox[TSCH_MAX_INCOMING_PACKETS - 1] PORT_LOST_IN_SLEEP;
static unsigned inbox_count;

/*--- Sending ---------------------------------------------------------------*/

uint16_t
tagloom_parent(void)
{
  const uip_ds6_defrt_t *route = uip_ds6_defrt_head();

  return route != NULL ? tagloom_short_address(&route->ipaddr) : 0;
}

bool
tagloom_host_address(uip_ipaddr_t *host)
{
  const uip_ds6_addr_t *own = uip_ds6_get_global(-1);

  uip_ip6addr(host, 0, 0, 0, 0, 0, 0, 0, 1);
  if(own != NULL) {
    memcpy(host, &own->ipaddr, 8);
  }
  return own != NULL;
}

void
tagloom_send_to(const uip_ipaddr_t *to, const uint8_t *data, size_t length)
{
  if(udp != NULL) {
    uip_udp_packet_sendto(udp, data, length, to, UIP_HTONS(TL_UDP_PORT));
  }
}

void
tagloom_send_hop(uint16_t address, const uint8_t *data, size_t length)
{
  uip_ipaddr_t to;

  if(address == 0) {
    uip_create_linklocal_allnodes_mcast(&to);
  } else {
    uip_ip6addr(&to, 0xfe80, 0, 0, 0, 0, 0x00ff, 0xfe00, address);
  }
  tagloom_send_to(&to, data, length);
}

/* Apart, so that its line is not on the stack while a frame goes down through IPv6. */
static void __attribute__((noinline))
print_message(const uint8_t *data, size_t length)
{
  char line[TL_LINE_SIZE];

  tl_to_line(line, data, length);
  printf("%s\n", line);
}

void
tl_platform_send(enum tl_route route, uint16_t hop, const uint8_t *data, size_t length)
{
  const uip_ds6_defrt_t *parent = uip_ds6_defrt_head();
  uip_ipaddr_t host;

  if(route == TL_TO_SERIAL) {
    print_message(data, length);
  } else if(route == TL_TO_NEIGHBOURS || route == TL_TO_HOP) {
    tagloom_send_hop(hop, data, length);
  } else if(route == TL_TO_PARENT && parent != NULL) {
    tagloom_send_to(&parent->ipaddr, data, length);
  } else if((parent != NULL || tsch_is_coordinator) && tagloom_host_address(&host)) {
    tagloom_routing_learn(data, length);
    tagloom_send_to(&host, data, length);
  }
}

static int8_t
power_dbm(void)
{
  radio_value_t value = 0;

  PORT_SHIM.get_value(RADIO_PARAM_TXPOWER, &value);
  return value;
}

int8_t
tl_platform_set_power(int8_t wanted_dbm)
{
  radio_value_t low = 0, high = 0;

  PORT_SHIM.get_value(RADIO_CONST_TXPOWER_MIN, &low);
  PORT_SHIM.get_value(RADIO_CONST_TXPOWER_MAX, &high);
  PORT_SHIM.set_value(RADIO_PARAM_TXPOWER, TL_MIN(TL_MAX(wanted_dbm, low), high));
  return power_dbm();
}

/*--- Receiving -------------------------------------------------------------*/

/* TSCH hands a frame up while it is still first in its ring, where its slot number and strength are. */
static void
note_arrival(uint16_t sender, const uint8_t *data, size_t length)
{
  int frame = ringbufindex_peek_get(&input_ringbuf);

  if(length <= TL_MAX_BYTES && inbox_count < sizeof(inbox) / sizeof(*inbox)) {
    struct arrival *arrival = &inbox[inbox_count++];
    arrival->asn = frame >= 0 ? input_array[frame].rx_asn.ls4b : tagloom_asn();
    arrival->rssi_dbm = frame >= 0 ? input_array[frame].rssi : 0;
    arrival->sender = frame >= 0 ? sender : 0; /* otherwise it is from the host, in SLIP */
    arrival->message.length = length;
    memcpy(arrival->message.data, data, length);
    process_poll(&tagloom_process);
  }
}

PROCESS_THREAD(tagloom_udp_process, event, data)
{
  PROCESS_BEGIN();
  udp = udp_new(NULL, UIP_HTONS(TL_UDP_PORT), NULL);
  if(udp == NULL) {
    printf("tagloom has no UDP connection; raise UIP_CONF_UDP_CONNS\n");
    PROCESS_EXIT();
  }
  udp_bind(udp, UIP_HTONS(TL_UDP_PORT));
  while(1) {
    PROCESS_WAIT_EVENT_UNTIL(event == tcpip_event);
    if(uip_newdata() && uip_datalen() > 0) {
      note_arrival(tagloom_short_address(&UIP_IP_BUF->srcipaddr), uip_appdata, uip_datalen());
    }
  }
  PROCESS_END();
}

int __real_tsch_packet_parse_eb(const uint8_t *, int, frame802154_t *, struct ieee802154_ies *, uint8_t *, int);

/* A beacon that comes `authenticated` was heard in a slot. Any other was heard by a scan. */
int
__wrap_tsch_packet_parse_eb(const uint8_t *bytes, int length, frame802154_t *frame, struct ieee802154_ies *elements,
                            uint8_t *header_length, int authenticated)
{
  int parsed = __real_tsch_packet_parse_eb(bytes, length, frame, elements, header_length, authenticated);

  if(!TAGLOOM_CONF_PLANNED || parsed == 0) {
    return parsed;
  }
  uint16_t sender = tagloom_link_short((const linkaddr_t *)frame->src_addr);
  if(!authenticated) {
    joined_by = sender;
  } else if(elements->ie_asn.ls4b == input_array[ringbufindex_peek_get(&input_ringbuf)].rx_asn.ls4b) {
    note_arrival(sender, bytes, 0);
    if(elements->ie_join_priority == 0) {
      tagloom_schedule_hear_root(sender);
    }
  }
  return parsed;
}

static void
take_arrival(const struct arrival *arrival)
{
  struct tl_node *node = &tagloom_node;
  const struct tl_writer *message = &arrival->message;

  if(message->length == 0) {
    tl_node_hear_beacon(node, arrival->sender, arrival->asn);
  } else if(message->data[0] == TL_PROBE) {
    struct tl_action cell = tl_survey_next(&node->survey, arrival->asn);
    if(cell.asn == arrival->asn) {
      tl_node_hear(node, arrival->sender, arrival->rssi_dbm, cell.hops);
    }
  } else {
    if(arrival->sender == 0) {
      tagloom_routing_learn(message->data, message->length);
    }
    tl_node_receive(node, message->data, message->length, arrival->asn, false, arrival->sender);
  }
}

static void
take_result(const struct tagloom_result *result)
{
  struct tl_node *node = &tagloom_node;

  if(result->action.role == TL_ROLE_READ) {
    tl_node_finish_read(node, &result->action, result->value, TL_MAX(node->asn, result->action.asn + 1));
  } else if(result->action.role == TL_ROLE_CARRIER) {
    tl_node_finish_unasked(node, &result->action);
  } else {
    tagloom_frames_settle(result);
  }
}

/*--- The node's turn -------------------------------------------------------*/

static uint32_t routeless_since_asn, routed_since_asn;
static bool changed; /* the node has been told something since its next frame was made */

static void
follow_tsch(uint32_t asn)
{
  struct tl_node *node = &tagloom_node;
  bool associated = tagloom_slots_associated();

  if(node->synced && (associated || !tsch_is_associated)) {
    tl_node_leave(node);
    tagloom_routing_leave();
    printf("tagloom left\n");
  }
  if(tsch_is_associated && !node->synced) {
    if(node->is_root != (bool)tsch_is_coordinator) {
      tl_node_init(node, node->address, node->power_dbm, node->planned, tsch_is_coordinator);
    }
    tl_node_join(node, asn, node->is_root ? 0 : joined_by);
    tagloom_time_restart(asn);
    routeless_since_asn = routed_since_asn = asn;
    printf("tagloom joined at slot %lu\n", (unsigned long)asn);
  }
}

/* Tell the node what TSCH, RPL and the cells have done, in the order of their slots. Returns the present one. */
static uint32_t
catch_up(void)
{
  struct tl_node *node = &tagloom_node;
  struct tagloom_result result;
  uint32_t asn = tagloom_asn();

  follow_tsch(asn);
  /* A beat that TSCH still holds must reach the node before a later slot does, or it would count as missed. */
  if(!ringbufindex_empty(&input_ringbuf)) {
    process_post_synch(&tsch_pending_events_process, PROCESS_EVENT_POLL, NULL);
  }
  for(unsigned i = 0; i < inbox_count; i++, changed = true) {
    take_arrival(&inbox[i]);
  }
  inbox_count = 0;
  for(; tagloom_slots_result(&result); changed = true) {
    take_result(&result);
  }
  asn = TL_MAX(asn, node->asn);
  if(!tagloom_routing_rests() && tagloom_parent() != node->rpl_parent) {
    tl_node_set_parent(node, tagloom_parent(), asn);
  }
  return asn;
}

/* Under an application's own schedule: the slot by which a node without a steady route must leave. */
static uint32_t
routeless_until(uint32_t asn)
{
  if(tagloom_node.rpl_parent == 0 && !tagloom_node.is_root) {
    routed_since_asn = asn;
    return routeless_since_asn + TAGLOOM_SLOTS(ROUTELESS_S);
  }
  if(asn - routed_since_asn >= TAGLOOM_SLOTS(STEADY_S)) {
    routeless_since_asn = asn;
  }
  return TL_NEVER;
}

/* Returns the slot by which the node must leave unless it hears its time source. */
static uint32_t
steer(uint32_t asn)
{
  struct tl_steering steering = tl_node_steering(&tagloom_node);

  tagloom_routing_steer(steering.parent);
  tagloom_schedule_steer(&steering, asn);
  return tagloom_time_steer(steering.time_source, steering.keeps_alive, asn);
}

/* Let the node do what is due, and hand its wishes to TSCH. */
static void
act(uint32_t asn)
{
  struct tl_node *node = &tagloom_node;
  uint32_t leave_at = TL_NEVER;

  node->sleep_mode = node->is_root || node->wired ? 0 : PORT_SLEEP_MODE;
  if(tl_node_poll_at(node) <= asn) {
    tl_node_poll(node, asn);
    changed = true;
  }
  if(node->synced) {
    leave_at = TAGLOOM_CONF_PLANNED ? steer(asn) : routeless_until(asn);
  }
  if(node->must_leave || leave_at <= asn) {
    tsch_disassociate();
    follow_tsch(asn);
    leave_at = TL_NEVER;
  }
  uint32_t poll_at = tl_node_poll_at(node);
  tagloom_slots_plan(TL_MIN(poll_at, leave_at));
  tagloom_frames_prepare(changed);
  changed = false;
}

void
tagloom_catch_up(void)
{
  act(catch_up());
}

void
tagloom_receive(const uint8_t *data, size_t length, bool wired)
{
  uint32_t asn = catch_up();

  tagloom_node.power_dbm = power_dbm();
  tagloom_routing_learn(data, length);
  tl_node_receive(&tagloom_node, data, length, asn, wired, 0);
  changed = true;
  act(asn); /* at once, because the answer that has just been queued may promise that a cell is gone */
}

bool
tagloom_may_sleep(void)
{
  const struct tl_node *node = &tagloom_node;

  /* Until it has a timetable, a planned node cannot know that its commands will not come over the serial port. */
  return !tagloom_slots_busy() && !node->is_root && !node->wired && (!node->planned || tagloom_routing_rests());
}

static void __attribute__((noinline))
take_line(const char *line)
{
  uint8_t message[TL_MAX_BYTES];

  tagloom_receive(message, tl_from_line(message, line), true);
}

PROCESS_THREAD(tagloom_process, event, data)
{
  static struct etimer look;

  PROCESS_BEGIN();
  while(1) {
    if(!TAGLOOM_CONF_PLANNED && etimer_expired(&look)) {
      tagloom_node.power_dbm = power_dbm();
      etimer_set(&look, LOOK_EVERY);
    }
    PROCESS_WAIT_EVENT();
    if(event == serial_line_event_message) {
      take_line(data);
    } else {
      tagloom_catch_up();
    }
  }
  PROCESS_END();
}

/*--- Booting ---------------------------------------------------------------*/

void __real_platform_init_stage_two(void);
void __real_autostart_start(struct process *const processes[]);

/* The platform has just read its address, and the stack has not yet taken it up. */
void
__wrap_platform_init_stage_two(void)
{
  __real_platform_init_stage_two();
  printf("tagloom boot ");
  for(int i = 0; i < LINKADDR_SIZE; i++) {
    printf("%02x", linkaddr_node_addr.u8[i]);
  }
  printf("\n");
  if(TAGLOOM_CONF_PLANNED) {
    tagloom_link_address(&linkaddr_node_addr, tagloom_link_short(&linkaddr_node_addr));
  }
}

void
__wrap_autostart_start(struct process *const processes[])
{
  if(TAGLOOM_CONF_AUTOSTART) {
    tagloom_start();
  }
  __real_autostart_start(processes);
}

void
tagloom_start(void)
{
  static const char *const schedules[] = { "minimal", "orchestra", "planned", "other" };
  uint16_t address = tagloom_link_short(&linkaddr_node_addr);

  if(process_is_running(&tagloom_process)) {
    return;
  }
  tagloom_port_init();
  tl_node_init(&tagloom_node, address, power_dbm(), TAGLOOM_CONF_PLANNED, false);
  printf("tagloom node %04x, protocol %d, %s schedule, %s\n", address, TL_PROTOCOL, schedules[TAGLOOM_SCHEDULE],
         LLSEC802154_ENABLED ? "keyed" : "open");
  if(address == 0 || address == TL_EVERYONE) {
    printf("tagloom cannot use the address %04x; give this board another\n", address);
  }
  process_start(&tagloom_udp_process, NULL);
  process_start(&tagloom_process, NULL);
  if(tsch_is_associated) {
    process_poll(&tagloom_process);
  }
}
