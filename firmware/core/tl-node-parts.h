/* What the node's four files call in each other. The platform needs only tl-node.h. */
#ifndef TL_NODE_PARTS_H_
#define TL_NODE_PARTS_H_

#include "tl-node.h"

#define TL_WANT_STATUS 1

/* tl-node.c */
/* Start and end tables as their slots come. Says whether the node is synchronised. */
bool tl_node_advance(struct tl_node *node, uint32_t asn);
void tl_node_set_lease_alarm(struct tl_node *node);
void tl_node_start_hellos(struct tl_node *node);
void tl_node_send(enum tl_route route, const struct tl_writer *sealed);

/* tl-node-commands.c */
void tl_node_receive_planned(struct tl_node *node, struct tl_message *message, bool wired, uint16_t sender);
void tl_node_receive_routed(struct tl_node *node, struct tl_message *message, bool wired);
/* Send a broadcast survey to the neighbour `hop` or, with 0, to all. */
void tl_node_pass_survey_on(const struct tl_node *node, uint16_t hop);

/* tl-node-answers.c */
void tl_node_answer(struct tl_node *node, uint8_t want, uint16_t pages, bool wired);
void tl_node_say_hello(struct tl_node *node);
/* Begin or end the count of steady radio time. */
void tl_node_mark(struct tl_node *node, bool metering);

/* tl-node-merger.c */
void tl_node_merge_readings(struct tl_node *node, struct tl_message *message);
void tl_node_poll_readings(struct tl_node *node);

#endif /* TL_NODE_PARTS_H_ */
