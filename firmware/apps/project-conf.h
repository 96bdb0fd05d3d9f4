/*
 * The ready node and, with TAGLOOM_CONF_ROOT as 1, the ready root.
 * The cooja target gets a Firefly's limits, so that what is simulated would fit.
 */
#ifndef PROJECT_CONF_H_
#define PROJECT_CONF_H_

#if TAGLOOM_CONF_ROOT
#define UIP_FALLBACK_INTERFACE tagloom_gateway
#define NETSTACK_MAX_ROUTE_ENTRIES (CONTIKI_TARGET_IOTLAB ? 384 : 128) /* 384 is the whole of Grenoble */
#else
#define NETSTACK_MAX_ROUTE_ENTRIES 0
#endif
#ifndef CONTIKI_TARGET_IOTLAB
#define CONTIKI_TARGET_IOTLAB 0
#endif

#if CONTIKI_TARGET_IOTLAB
#define NBR_TABLE_CONF_MAX_NEIGHBORS 64
#define QUEUEBUF_CONF_NUM 32
#elif TAGLOOM_CONF_ROOT
#define NBR_TABLE_CONF_MAX_NEIGHBORS 32
#define QUEUEBUF_CONF_NUM 16
#define SICSLOWPAN_CONF_FRAGMENT_BUFFERS 6
#define LPM_CONF_MAX_PM 0 /* deeper sleep stops the UART */
#else
/* Power mode 2 keeps 16 kB of RAM, the stack included. */
#define NBR_TABLE_CONF_MAX_NEIGHBORS 10
#define QUEUEBUF_CONF_NUM 9
#define TSCH_QUEUE_CONF_NUM_PER_NEIGHBOR 8
#define NETSTACK_CONF_MAC_SEQNO_HISTORY 8
#define PROCESS_CONF_NUMEVENTS 16
#define UIP_CONF_DS6_PREFIX_NBU 1
#define SICSLOWPAN_CONF_REASS_CONTEXTS 1
#define SICSLOWPAN_CONF_FRAGMENT_BUFFERS 3
#define LPM_CONF_MAX_PM 2
#define STACK_CHECK_CONF_PERIODIC_CHECKS 0 /* it would wake the processor every 10 s */
#endif

/* Room for a packet of 200 bytes under a source route of 30 hops. */
#define UIP_CONF_BUFFER_SIZE 320
#define UIP_CONF_UDP_CONNS 2
#define UIP_CONF_IPV6_QUEUE_PKT 0

/* Log text goes bare between SLIP frames. */
#define SLIP_ARCH_CONF_ENABLED 0

#endif /* PROJECT_CONF_H_ */
