/* Readings along RPL's routes, where the schedule is not planned. */
#include "tl-node-parts.h"

static void
flush_merged(struct tl_node *node)
{
  struct tl_writer out;

  if(node->way.routed.merged.count > 0) {
    node->way.routed.merged.hops++;
    tl_begin(&out, TL_READINGS, node->address, node->way.routed.merged.epoch, node->asn);
    tl_frame_write(&node->way.routed.merged, &out);
    tl_seal(&out);
    tl_node_send(node->wired ? TL_TO_SERIAL : TL_TO_PARENT, &out);
    node->way.routed.merged.count = 0;
  }
}

/* One frame gathers the node's own readings and its children's, and goes when full or old. */
static void
merge(struct tl_node *node, const struct tl_frame *frame)
{
  struct tl_frame *merged = &node->way.routed.merged;

  if(frame->epoch != merged->epoch) {
    flush_merged(node);
  }
  for(unsigned i = 0; i < frame->count; i++) {
    if(merged->count == 0) {
      *merged = (struct tl_frame){ .epoch = frame->epoch, .hold = frame->hold };
      node->merged_at = node->asn + frame->hold;
    }
    merged->hops = TL_MAX(merged->hops, frame->hops);
    merged->readings[merged->count++] = frame->readings[i];
    if(merged->count == TL_FRAME_READINGS) {
      flush_merged(node);
    }
  }
}

void
tl_node_merge_readings(struct tl_node *node, struct tl_message *message)
{
  struct tl_frame frame = { .epoch = message->epoch };

  frame.hops = tl_get(&message->body, 1);
  frame.hold = tl_get(&message->body, 2);
  if(frame.hops < TL_MAX_HOPS) {
    do {
      tl_frame_read(&frame, &message->body);
      merge(node, &frame);
    } while(message->body.left > 0);
  }
}

void
tl_node_poll_readings(struct tl_node *node)
{
  if(tl_buffer_due_at(&node->way.routed.buffer) <= node->asn) {
    struct tl_frame frame = { .epoch = node->table.epoch, .hold = node->table.plan.hold };
    tl_buffer_take(&node->way.routed.buffer, &node->table.plan, node->asn, &frame);
    merge(node, &frame);
  }
  if(node->merged_at <= node->asn) {
    flush_merged(node);
  }
}
