/* A node's part in one survey of the links, as in control/node/survey.py. */
#ifndef TL_SURVEY_H_
#define TL_SURVEY_H_

#include "tl-actions.h"
#include "tl-cells.h"
#include "tl-flood.h"

#define TL_MAX_LINKS 128

struct tl_link {
  uint16_t address;
  uint16_t loss_db; /* the sum over its probes on the carrier's channel, each in decibels below 0 dBm */
  uint8_t first_loss_db, carrier_probes, data_probes;
};

/* All zeros is no survey. */
struct tl_survey {
  struct tl_trickle trickle; /* when to pass a broadcast survey on */
  uint32_t end, quiet_until, first_lap, end_lap, deviation_half_db;
  struct tl_lane lane;
  uint16_t number, turns, turn, deviations;
  uint8_t channel, count;
  bool full;
  struct tl_link links[TL_MAX_LINKS]; /* in order of address */
};

static inline bool
tl_survey_exists(const struct tl_survey *survey)
{
  return survey->turns > 0;
}

/*
 * Have the node `own` obey a command's body, unless it is unsound or has the number of the present survey, and say
 * whether it did. A node that has `overheard` the command draws its own turn.
 */
bool tl_survey_begin(struct tl_survey *survey, uint16_t own, struct tl_reader command, bool overheard, uint32_t asn);
/* Write that body again, without a turn. */
void tl_survey_write_command(const struct tl_survey *survey, struct tl_writer *writer);
/* Whether a relay's body has the hello of a neighbour that has had no command, and may still be quiet. */
bool tl_survey_is_missed_by(const struct tl_survey *survey, struct tl_reader relay, uint32_t asn);
void tl_survey_stop(struct tl_survey *survey, uint32_t asn);
/* The first cell at or after `from`. */
struct tl_action tl_survey_next(const struct tl_survey *survey, uint32_t from);
/* The node `own` has heard a probe of the node `address`. */
void tl_survey_hear(struct tl_survey *survey, uint16_t own, uint16_t address, int rssi_dbm, bool on_data_channel);
unsigned tl_survey_pages(const struct tl_survey *survey, unsigned page_links);
/* Write the body of the node `own`'s report. A table that has overflowed gives its better half. */
void tl_survey_write(const struct tl_survey *survey, uint16_t own, unsigned page, unsigned page_links,
                     struct tl_writer *writer);

#endif /* TL_SURVEY_H_ */
