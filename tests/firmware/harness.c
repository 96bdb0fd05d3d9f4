/* Drives the core by commands on stdin, one a line, and prints what it does. The tests write the commands. */
#include "tl-node.h"
#include "tl-serial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct tl_node node;
static struct tl_meter meter;
static struct tl_serial serial;
static struct tl_action cell; /* the answer to the last "next" */
static struct tl_writer frame;

static void
print_bytes(const char *label, int number, const uint8_t *data, size_t length)
{
  printf("%s %d ", label, number);
  while(length--) {
    printf("%02x", *data++);
  }
  printf("\n");
}

void
tl_platform_send(enum tl_route route, uint16_t hop, const uint8_t *data, size_t length)
{
  print_bytes(route == TL_TO_HOP ? "hop" : "send", route == TL_TO_HOP ? hop : route, data, length);
}

int8_t
tl_platform_set_power(int8_t power_dbm)
{
  return TL_MIN(TL_MAX(power_dbm, -24), 7);
}

uint64_t
tl_platform_radio_us(enum tl_direction direction, enum tl_cause cause)
{
  return meter.ticks[direction][cause];
}

static void
run_on_bytes(const char *command, const long long *n, const uint8_t *data, size_t length)
{
  uint8_t message[TL_MAX_BYTES];
  char line[TL_LINE_SIZE];

  if(!strcmp(command, "receive")) {
    tl_node_receive(&node, data, length, n[0], n[1], n[2]);
  } else if(!strcmp(command, "classify")) {
    printf("cause %d\n", tl_meter_classify(&meter, data, length));
  } else if(!strcmp(command, "to_line")) {
    tl_to_line(line, data, length);
    puts(line);
  } else if(!strcmp(command, "from_line")) {
    print_bytes("bytes", 0, message, tl_from_line(message, (const char *)data));
  } else if(!strcmp(command, "serial")) {
    for(size_t i = 0; i < length; i++) {
      enum tl_piece piece = tl_serial_feed(&serial, data[i]);
      if(piece != TL_PIECE_NONE) {
        print_bytes("piece", piece, serial.data, serial.length);
      }
    }
  } else {
    abort();
  }
}

static void
print_state(void)
{
  printf("poll_at %u %d\n", tl_node_poll_at(&node), node.must_leave);
  if(node.planned) {
    struct tl_steering s = tl_node_steering(&node);
    printf("steering %d %d %d %d %d %d %d %d %d %d %d\n", s.parent, s.time_source, s.beacon_s, s.hears_shared_cell,
           s.own_stride, s.parent_stride, s.other_stride, s.keeps_alive, s.brisk, s.brisk_neighbours[0],
           s.brisk_neighbours[1]);
  }
}

static void
print_next(uint32_t from, uint32_t end)
{
  cell = tl_node_next(&node, from);
  cell = cell.asn < end ? cell : (struct tl_action){ .asn = end };
  printf("next %u %d %d %d %u %d %d %d %d\n", cell.asn, cell.role, cell.channel, cell.tag, cell.period,
         cell.attempt, cell.position, cell.hops, cell.peer);
}

static void
run(const char *command, const long long *n, const uint8_t *data, size_t length)
{
  if(!strcmp(command, "boot")) {
    tl_node_init(&node, n[0], 0, n[1], n[2]);
    node.sleep_mode = n[3];
    memset(&meter, 0, sizeof(meter));
  } else if(!strcmp(command, "join")) {
    tl_node_join(&node, n[0], n[1]);
  } else if(!strcmp(command, "leave")) {
    tl_node_leave(&node);
  } else if(!strcmp(command, "set_parent")) {
    tl_node_set_parent(&node, n[0], n[1]);
  } else if(!strcmp(command, "hear_beacon")) {
    tl_node_hear_beacon(&node, n[0], n[1]);
  } else if(!strcmp(command, "poll")) {
    tl_node_poll(&node, n[0]);
  } else if(!strcmp(command, "state")) {
    print_state();
  } else if(!strcmp(command, "next")) {
    print_next(n[0], n[1]);
  } else if(!strcmp(command, "finish")) {
    tl_node_finish_read(&node, &cell, n[1], n[0]);
  } else if(!strcmp(command, "unasked")) {
    tl_node_finish_unasked(&node, &cell);
  } else if(!strcmp(command, "frame")) {
    tl_node_frame(&node, &cell, &frame);
    print_bytes("frame", 0, frame.data, frame.length);
  } else if(!strcmp(command, "sent")) {
    tl_node_sent(&node, &cell, (struct tl_reader){ frame.data, frame.length }, n[0]);
  } else if(!strcmp(command, "hear")) {
    tl_node_hear(&node, n[0], n[1], n[2]);
  } else if(!strcmp(command, "unicast")) {
    struct tl_turn turn = tl_next_unicast(n[0], n[1], n[2]);
    printf("unicast %u %d\n", turn.asn, turn.channel_offset);
  } else if(!strcmp(command, "spend")) {
    meter.open[n[0]] += n[2];
    tl_meter_close(&meter, n[1]);
  } else {
    run_on_bytes(command, n, data, length);
  }
}

int
main(void)
{
  char command[16];
  long long n[5];
  size_t length;

  while(scanf("%15s %lld %lld %lld %lld %lld %zu", command, n, n + 1, n + 2, n + 3, n + 4, &length) == 7) {
    uint8_t *data = malloc(length); /* of the exact size, so that the sanitizer sees a read past its end */
    for(size_t i = 0; i < length; i++) {
      if(scanf("%2hhx", data + i) != 1) {
        abort();
      }
    }
    run(command, n, data, length);
    free(data);
  }
  return 0;
}
