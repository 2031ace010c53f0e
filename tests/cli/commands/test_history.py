from arbor_cli.connection import Connector
from arbor_cli.home import Home
from tests.support.history import create_simulation_home, sign_as_campaign, store
from tests.support.sim import author, simulate
from tests.support.terminal import arbor, ask
from tests.support.world import World


def entries(name, gain):
    speed = {"8": 1, "256": gain}
    world = World({"--max-num-seqs": list(speed)}, lambda s: speed[s["--max-num-seqs"]], options={"name": name})
    return simulate(world).entries


def test_the_morning_after_from_the_command_line(nats_server):
    with Connector.open(create_simulation_home(Home.locate())) as connector:
        store(connector, sign_as_campaign("aa1", entries("nightly", 2)))
        store(connector, sign_as_campaign("aa2", entries("nightly", 0.5)))
        void_start = sign_as_campaign("aa3", entries("nightly", 2)[:1], {"operator": author("critic").identity})
        store(connector, void_start)

        listed = [(row["campaign"], row["model"], row["engine"]) for row in ask("list")]
        assert listed == [("aa1", "model", "custom"), ("aa2", "model", "custom")]
        assert "--max-num-seqs 256: kept" in arbor("explain", "--max-num-seqs", "aa1").stdout
        latest = ask("explain", "--max-num-seqs=256", "nightly")
        assert (latest["campaign"], latest["values"][0]["outcome"]) == ("aa2", "left_out")
        assert "--flag=value" in arbor("explain", "--max-num-seqs", "256", code=2).stderr
        assert ask("explain", "#1", "aa1")["outcome"] == "kept"

        diff = ask("diff", "aa1", "nightly")
        assert diff["a"]["changes"] == [{"setting": "--max-num-seqs", "from": "8", "to": "256"}]
        assert (diff["b"]["changes"], diff["b"]["after"], diff["comparable"]) == ([], None, True)
        assert "both mean" in arbor("diff", "aa2", "nightly", code=2).stderr
