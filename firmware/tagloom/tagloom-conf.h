/*
 * What the module needs of Contiki-NG's configuration. Every file of the build sees this, right after the
 * application's own project-conf.h, whose choices stand.
 */
#ifndef TAGLOOM_CONF_H_
#define TAGLOOM_CONF_H_

#if !CONTIKI_TARGET_COOJA && !CONTIKI_TARGET_ZOUL && !CONTIKI_TARGET_IOTLAB
#error "tagloom supports the targets cooja, zoul and iotlab"
#endif

#ifdef TAGLOOM_APPLICATION_CONF
#include TAGLOOM_APPLICATION_CONF
#endif

#if !MAC_CONF_WITH_TSCH
#error "tagloom needs TSCH as the MAC layer"
#endif
#if !NETSTACK_CONF_WITH_IPV6 || !(ROUTING_CONF_RPL_LITE || ROUTING_CONF_RPL_CLASSIC)
#error "tagloom needs IPv6 with RPL Lite or RPL Classic"
#endif

#ifndef TAGLOOM_CONF_AUTOSTART
#define TAGLOOM_CONF_AUTOSTART 1
#endif

/*--- Security --------------------------------------------------------------*/

#if !defined(TAGLOOM_CONF_KEY) && !TAGLOOM_CONF_OPEN && __has_include("tagloom-key.h")
#include "tagloom-key.h"
#endif

#ifdef TAGLOOM_CONF_KEY
#define LLSEC802154_CONF_ENABLED 1
#define TSCH_SECURITY_CONF_K1 TAGLOOM_CONF_KEY
#define TSCH_SECURITY_CONF_K2 TAGLOOM_CONF_KEY
/*
 * Level 1 authenticates and does not encrypt. A root that reboots counts slots from 0 again, and so repeats
 * the nonces on which secrecy would rest.
 */
#ifndef TSCH_SECURITY_CONF_SEC_LEVEL_OTHER
#define TSCH_SECURITY_CONF_SEC_LEVEL_OTHER 1
#define TSCH_SECURITY_CONF_SEC_LEVEL_ACK 1
#endif
#elif !CONTIKI_TARGET_COOJA && !TAGLOOM_CONF_OPEN && !(LLSEC802154_CONF_ENABLED && defined(TSCH_SECURITY_CONF_K2))
#error "tagloom needs your network's key: `tagloom firmware DIR` writes one into tagloom-key.h. With TAGLOOM_CONF_OPEN as 1 it goes without, and anyone in range can command the nodes"
#endif

/* TSCH's nonce is the slot number. With a frame counter, Contiki-NG 5.0 leaves bits of an acknowledgement unset. */
#if LLSEC802154_CONF_ENABLED && !defined(LLSEC802154_CONF_USES_FRAME_COUNTER)
#define LLSEC802154_CONF_USES_FRAME_COUNTER 0
#endif

/*--- The schedule ----------------------------------------------------------*/

/* An application that has chosen a schedule keeps it. */
#ifndef TAGLOOM_CONF_PLANNED
#if BUILD_WITH_ORCHESTRA || ROUTING_CONF_RPL_CLASSIC || TSCH_CONF_WITH_SIXTOP \
    || defined(TSCH_SCHEDULE_CONF_DEFAULT_LENGTH) || defined(TSCH_SCHEDULE_CONF_WITH_6TISCH_MINIMAL)
#define TAGLOOM_CONF_PLANNED 0
#else
#define TAGLOOM_CONF_PLANNED 1
#endif
#endif

/* Contiki-NG 5.0's guess is upside down: the stronger a new link, the higher its ETX. */
#ifndef LINK_STATS_CONF_INIT_ETX_FROM_RSSI
#define LINK_STATS_CONF_INIT_ETX_FROM_RSSI 0
#endif

/* With Contiki-NG's ETX of 4, one unlucky frame costs a node a usable parent. */
#ifndef RPL_MRHOF_CONF_MAX_LINK_METRIC
#define RPL_MRHOF_CONF_MAX_LINK_METRIC (11 * 128)
#endif

/* 10 ms is 328 ticks of a 32,768 Hz clock. The CC2538's port corrects for that, and so must the m3's. */
#if CONTIKI_TARGET_IOTLAB && !defined(TSCH_CONF_BASE_DRIFT_PPM)
#define TSCH_CONF_BASE_DRIFT_PPM -977
#endif

#if TAGLOOM_CONF_PLANNED

#if BUILD_WITH_ORCHESTRA || !ROUTING_CONF_RPL_LITE
#error "tagloom's planned schedule needs RPL Lite and no Orchestra; define TAGLOOM_CONF_PLANNED as 0 to keep yours"
#endif
#if defined(TSCH_CONF_EB_PERIOD) || defined(TSCH_CONF_DESYNC_THRESHOLD) || defined(TSCH_CONF_KEEPALIVE_TIMEOUT) \
    || defined(TSCH_CONF_MAX_KEEPALIVE_TIMEOUT) || defined(RPL_CONF_MOP) || TSCH_CONF_BURST_MAX_LEN
#error "tagloom's planned schedule sets beacons, keep-alives, bursts and RPL's mode itself; drop those macros, or define TAGLOOM_CONF_PLANNED as 0"
#endif

/* Channel 26 is left to the tags' replies. */
#ifndef TSCH_CONF_DEFAULT_HOPPING_SEQUENCE
#define TSCH_CONF_DEFAULT_HOPPING_SEQUENCE (uint8_t[]){ 15, 25, 12, 20 }
#endif

/* The module has the cells, sends the beacons, and says when time is lost. */
#undef TSCH_SCHEDULE_CONF_WITH_6TISCH_MINIMAL
#define TSCH_SCHEDULE_CONF_WITH_6TISCH_MINIMAL 0
#define TSCH_SCHEDULE_CONF_MAX_SLOTFRAMES 1
#define TSCH_SCHEDULE_CONF_MAX_LINKS 1
#define TSCH_CONF_EB_PERIOD 0
#define TSCH_CONF_DESYNC_THRESHOLD (3600 * CLOCK_SECOND)
#define TSCH_CONF_KEEPALIVE_TIMEOUT (20 * CLOCK_SECOND)
#define TSCH_CONF_MAX_KEEPALIVE_TIMEOUT TSCH_CONF_KEEPALIVE_TIMEOUT

/* As in the model. A unicast cell has few senders, and comes only every 11 slots. */
#ifndef TSCH_CONF_MAC_MAX_BE
#define TSCH_CONF_MAC_MAX_BE 3
#endif

/* RPL only forms the network, with the model's settings: upward routes, and Trickle from 1 s. */
#define NETSTACK_CONF_ROUTING tagloom_routing
#define RPL_CALLBACK_PARENT_SWITCH tagloom_rpl_parent_switch
#define RPL_CONF_MOP RPL_MOP_NO_DOWNWARD_ROUTES
#define RPL_CONF_WITH_PROBING 0
#define RPL_CONF_DIO_INTERVAL_MIN 10
#define RPL_CONF_DIO_INTERVAL_DOUBLINGS 5
#define RPL_CONF_DIO_REDUNDANCY 3

#endif /* TAGLOOM_CONF_PLANNED */

#endif /* TAGLOOM_CONF_H_ */
