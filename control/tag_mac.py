"""The tag MAC's radio times within a read's two slots, in microseconds.

A carrier node senses and, only if it hears a request, emits. It cannot tell whose request it hears, and
answers any down to 10 dB below the threshold. A host sends its request and the interrogation, and listens for
the reply. The host of a virtual tag sends the request, and measures for `SENSE_US`.

The carrier's length is the thesis's. The host's times are estimates, and none has been measured on hardware.
"""

from ..radio.energy import CARRIER_US, REQUEST_US

SENSE_US = REQUEST_US
"""A carrier node listens for a request."""
HALF_CARRIER_US = CARRIER_US // 2
"""The carrier is on for this long in each of the two slots."""
CARRIER_OFFSET_US = 1_100
"""From the start of a slot to the start of its carrier."""
TONE_US = 1_900
"""The host's request: a tone long enough to meet the sensing despite clock error."""
INTERROGATION_US = 1_000
REPLY_US = 1_000
"""A tag's answer on the air."""
REPLY_WAIT_US = 2_200
"""How long a host listens when no answer comes: TSCH's RxWait."""
HOST_AHEAD_US = (SENSE_US - CARRIER_OFFSET_US, TONE_US - CARRIER_OFFSET_US)
"""The least and most by which a host's clock may lead its carrier's, if its request is to be sensed."""
