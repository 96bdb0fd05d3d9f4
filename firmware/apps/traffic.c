#include "traffic.h"
#include "tagloom.h"

#include "dev/serial-line.h"
#include "net/ipv6/uip-ds6.h"
#include "net/ipv6/uip-udp-packet.h"
#include "net/routing/routing.h"

#include <stdio.h>
#include <string.h>

#define PORT 0xf0b0
#define MAX_BYTES 200

PROCESS(tagloom_traffic_process, "traffic");

static struct uip_udp_conn *udp;

static void
take_packet(void)
{
  uint32_t number;

  if(uip_newdata() && uip_datalen() >= sizeof(number)) {
    memcpy(&number, uip_appdata, sizeof(number));
    printf("udp-received %u\n", (unsigned)uip_ntohl(number));
  }
}

/* The m3's port links no strtoul(). */
static unsigned
next_number(const char **text)
{
  unsigned value = 0;

  for(*text += **text == ' '; **text >= '0' && **text <= '9'; ++*text) {
    value = 10 * value + (**text - '0');
  }
  return value;
}

static void
send_packet(const char *arguments)
{
  unsigned number = next_number(&arguments), bytes = next_number(&arguments), address = next_number(&arguments);
  uint32_t payload[MAX_BYTES / 4] = { uip_htonl(number) };
  uip_ipaddr_t to;
  int routed = NETSTACK_ROUTING.node_is_root() ? tagloom_find_node(address, &to)
               : uip_ds6_defrt_head() != NULL && NETSTACK_ROUTING.get_root_ipaddr(&to);

  if(routed && bytes >= sizeof(*payload) && bytes <= MAX_BYTES) {
    uip_udp_packet_sendto(udp, payload, bytes, &to, UIP_HTONS(PORT));
  } else {
    printf("udp-unsent %u\n", number);
  }
}

PROCESS_THREAD(tagloom_traffic_process, event, data)
{
  PROCESS_BEGIN();
  udp = udp_new(NULL, UIP_HTONS(PORT), NULL);
  udp_bind(udp, UIP_HTONS(PORT));
  while(1) {
    PROCESS_WAIT_EVENT();
    const char *line = data;
    if(event == tcpip_event) {
      take_packet();
    } else if(event == serial_line_event_message && strncmp(line, "udp ", 4) == 0) {
      send_packet(line + 3);
    }
  }
  PROCESS_END();
}
