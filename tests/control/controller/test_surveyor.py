from types import SimpleNamespace

from tagloom.control.config import Config
from tagloom.control.controller.surveyor import Surveyor
from tagloom.control.controller.topology import Topology
from tagloom.control.settings import ControlSettings, ReadingSettings
from tagloom.wire.control import Heard, Report

LINKS = {(1, 2), (2, 3)}


def test_a_node_that_appears_before_its_parent_is_surveyed_again_with_it():
    config, nodes = Config(ReadingSettings(), ControlSettings()), {}
    topology = Topology(config)
    surveyor = Surveyor(config, nodes, SimpleNamespace(wake=lambda node, urgent: None), topology)

    def survey_until_done(asn):
        while (due := surveyor.poll_at()) is not None:
            surveyor.poll(asn := max(asn, due), len(nodes))
            commands = {address: surveyor.command(node) for address, node in nodes.items()}
            invited = {address for address, command in commands.items() if command}
            for address in invited:
                status = nodes[address].status
                if hasattr(commands[address], "turn"):
                    status.survey = commands[address].number
                    surveyor.take_status(nodes[address], asn)
                else:
                    near = [other for other in invited if tuple(sorted((address, other))) in LINKS]
                    links = tuple(Heard(other, 120, 8) for other in near)
                    surveyor.take_report(address, Report(status.survey, 0, 1, 0, 0, asn, 16, links), asn)
        return asn

    asn = 0
    for address, parent in ((1, 0), (3, 2), (2, 1)):
        status, commands = SimpleNamespace(parent=parent, survey=0, digest=0), SimpleNamespace(misses=0)
        table = SimpleNamespace(data=b"")
        nodes[address] = SimpleNamespace(
            address=address, up=True, status=status, commands=commands, table=table
        )
        surveyor.want(address, asn)
        asn = survey_until_done(asn)
    assert topology.measured_pairs == LINKS | {(b, a) for a, b in LINKS}
