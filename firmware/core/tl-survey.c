#include "tl-survey.h"

#include <string.h>

#define MAX_LAPS 500
#define FIRST_INTERVAL_SLOTS 64
#define INTERVALS 5
#define STATUS_BYTES 42
#define STATUS_SURVEY_AT 36
#define WEAKEST_DB 127
#define NOT_ON_CARRIER_CHANNEL 255

static uint32_t
lap_at(const struct tl_survey *survey, uint32_t asn)
{
  return tl_cell_at(survey->lane, 1, 0, asn) / survey->turns;
}

static uint16_t
drawn_turn(uint16_t address)
{
  uint16_t scattered = address * 40503u;

  return scattered ^ scattered >> 8;
}

bool
tl_survey_begin(struct tl_survey *survey, uint16_t own, struct tl_reader command, bool overheard, uint32_t asn)
{
  uint16_t number = tl_get(&command, 2);
  uint32_t end = tl_get(&command, 4);
  struct tl_lane lane;

  tl_lane_read(&lane, &command);
  uint8_t channel = tl_get(&command, 1);
  uint16_t turns = tl_get(&command, 2);
  if(!tl_lane_is_sound(lane, 1) || turns == 0 || channel < 11 || channel > 26 || number == survey->number) {
    return false;
  }
  memset(survey, 0, sizeof(*survey));
  survey->number = number;
  survey->lane = lane;
  survey->channel = channel;
  survey->turns = turns;
  survey->end = end;
  uint16_t dealt_turn = tl_get(&command, 2);
  survey->turn = overheard ? drawn_turn(own) : dealt_turn;
  survey->quiet_until = tl_get(&command, 4);
  tl_trickle_start(&survey->trickle, own, number, asn, FIRST_INTERVAL_SLOTS, survey->quiet_until ? INTERVALS : 0);
  survey->first_lap = lap_at(survey, asn) + 1;
  survey->end_lap = survey->first_lap + MAX_LAPS;
  tl_survey_stop(survey, end);
  return true;
}

void
tl_survey_write_command(const struct tl_survey *survey, struct tl_writer *writer)
{
  tl_put(writer, survey->number, 2);
  tl_put(writer, survey->end, 4);
  tl_put(writer, survey->lane.frame, 2);
  tl_put(writer, survey->lane.first, 1);
  tl_put(writer, survey->lane.count, 1);
  tl_put(writer, survey->channel, 1);
  tl_put(writer, survey->turns, 2);
  tl_put(writer, 0, 2);
  tl_put(writer, survey->quiet_until, 4);
}

bool
tl_survey_is_missed_by(const struct tl_survey *survey, struct tl_reader relay, uint32_t asn)
{
  uint8_t hops = tl_get(&relay, 1), route_bytes = 2 * tl_get(&relay, 1);
  struct tl_reader status = { relay.at + route_bytes, relay.left - route_bytes };

  if(hops != 1 || status.left != 1 + STATUS_BYTES || (tl_get(&status, 1) & 31) != TL_STATUS
     || asn >= survey->quiet_until) {
    return false;
  }
  bool has_survey = status.at[STATUS_SURVEY_AT] || status.at[STATUS_SURVEY_AT + 1];
  uint8_t protocol = tl_get(&status, 1);
  tl_get(&status, 1); /* its flags */
  uint32_t obeyed = tl_get(&status, 4), boot = tl_get(&status, 4);
  return protocol == TL_PROTOCOL && obeyed == boot && !has_survey;
}

void
tl_survey_stop(struct tl_survey *survey, uint32_t asn)
{
  if(tl_survey_exists(survey)) {
    uint32_t lap = lap_at(survey, asn);
    survey->end_lap = TL_MAX(TL_MIN(survey->end_lap, lap), survey->first_lap);
  }
}

struct tl_action
tl_survey_next(const struct tl_survey *survey, uint32_t from)
{
  if(!tl_survey_exists(survey)) {
    return TL_NO_ACTION;
  }
  uint32_t turns = survey->turns, cell = tl_cell_at(survey->lane, 1, 0, from);
  cell = TL_MAX(cell, survey->first_lap * turns);
  uint32_t lap = cell / turns, own_turn = (survey->turn + lap % turns * (survey->turn / turns)) % turns;
  if(lap >= survey->end_lap) {
    return TL_NO_ACTION;
  }
  return (struct tl_action){
    .asn = tl_cell_asn(survey->lane, 1, 0, cell), .role = cell % turns == own_turn ? TL_ROLE_PROBE : TL_ROLE_LISTEN,
    .hops = lap % 2, .channel = lap % 2 ? tl_mix(lap) % TL_CHANNEL_OFFSETS : survey->channel,
  };
}

static unsigned
mean_half_db(const struct tl_link *link)
{
  return (2u * link->loss_db + link->carrier_probes / 2) / link->carrier_probes;
}

/* Strength first. Both ends of a link break ties alike, so that they keep the same links. */
static bool
is_worth_less(const struct tl_link *link, const struct tl_link *than, uint16_t own)
{
  if(link->first_loss_db != than->first_loss_db) {
    return link->first_loss_db > than->first_loss_db;
  }
  return tl_mix(tl_mix(link->address) + tl_mix(own)) < tl_mix(tl_mix(than->address) + tl_mix(own));
}

static struct tl_link *
place_of(struct tl_survey *survey, uint16_t address)
{
  struct tl_link *link = survey->links;

  while(link < survey->links + survey->count && link->address < address) {
    link++;
  }
  return link;
}

/* Make an entry for a new neighbour. A full table keeps those of the most worth. */
static struct tl_link *
admit(struct tl_survey *survey, uint16_t own, struct tl_link newcomer)
{
  if(survey->count == TL_MAX_LINKS) {
    struct tl_link *weakest = survey->links, *end = survey->links + TL_MAX_LINKS;
    survey->full = true;
    for(struct tl_link *link = weakest + 1; link < end; link++) {
      weakest = is_worth_less(link, weakest, own) ? link : weakest;
    }
    if(is_worth_less(&newcomer, weakest, own)) {
      return NULL;
    }
    memmove(weakest, weakest + 1, (end - weakest - 1) * sizeof(*weakest));
    survey->count--;
  }
  struct tl_link *link = place_of(survey, newcomer.address);
  memmove(link + 1, link, (survey->links + survey->count++ - link) * sizeof(*link));
  *link = newcomer;
  return link;
}

void
tl_survey_hear(struct tl_survey *survey, uint16_t own, uint16_t address, int rssi_dbm, bool on_data_channel)
{
  unsigned loss_db = TL_MIN(TL_MAX(-rssi_dbm, 0), WEAKEST_DB);
  struct tl_link *link = place_of(survey, address);

  if(!tl_survey_exists(survey)) {
    return;
  }
  if(link == survey->links + survey->count || link->address != address) {
    link = admit(survey, own, (struct tl_link){ .address = address, .first_loss_db = loss_db });
  }
  if(link != NULL && on_data_channel) {
    link->data_probes += link->data_probes < UINT8_MAX;
  } else if(link != NULL && link->carrier_probes < UINT8_MAX) {
    if(link->carrier_probes > 0 && survey->deviations < UINT16_MAX) {
      unsigned mean = mean_half_db(link);
      survey->deviation_half_db += TL_MAX(2 * loss_db, mean) - TL_MIN(2 * loss_db, mean);
      survey->deviations++;
    }
    link->loss_db += loss_db;
    link->carrier_probes++;
  }
}

/* The least link of a full table's better half. Each guess narrows the bounds for the next. */
static const struct tl_link *
median_link(const struct tl_survey *survey, uint16_t own)
{
  const struct tl_link *low = NULL, *high = NULL, *end = survey->links + TL_MAX_LINKS;

  for(const struct tl_link *guess = survey->links; guess < end; guess++) {
    if((low != NULL && is_worth_less(guess, low, own)) || (high != NULL && is_worth_less(high, guess, own))) {
      continue;
    }
    unsigned lesser = 0;
    for(const struct tl_link *link = survey->links; link < end; link++) {
      lesser += is_worth_less(link, guess, own);
    }
    *(lesser < TL_MAX_LINKS / 2 ? &low : &high) = guess;
  }
  return high;
}

unsigned
tl_survey_pages(const struct tl_survey *survey, unsigned page_links)
{
  unsigned links = survey->full ? TL_MAX_LINKS / 2 : survey->count;

  return TL_MAX((links + page_links - 1) / page_links, 1);
}

void
tl_survey_write(const struct tl_survey *survey, uint16_t own, unsigned page, unsigned page_links,
                struct tl_writer *writer)
{
  const struct tl_link *least = survey->full ? median_link(survey, own) : NULL;
  uint32_t spread = 4 * survey->deviation_half_db / TL_MAX(survey->deviations, 1);

  tl_put(writer, survey->number, 2);
  tl_put(writer, page, 1);
  tl_put(writer, tl_survey_pages(survey, page_links), 1);
  tl_put(writer, survey->full, 1);
  tl_put(writer, TL_MIN(spread, UINT8_MAX), 1);
  tl_put(writer, survey->first_lap, 4);
  tl_put(writer, survey->end_lap - survey->first_lap, 2);
  for(unsigned i = 0, reported = 0; i < survey->count; i++) {
    const struct tl_link *link = &survey->links[i];
    if((least != NULL && is_worth_less(link, least, own)) || reported++ / page_links != page) {
      continue;
    }
    tl_put(writer, link->address, 2);
    tl_put(writer, link->carrier_probes > 0 ? mean_half_db(link) : NOT_ON_CARRIER_CHANNEL, 1);
    tl_put(writer, link->data_probes, 1);
  }
}
