"""The dashboard's and the alerts' queries, on a real Prometheus that scrapes a real server."""

import json
import re
import socket
import subprocess
import urllib.parse
import urllib.request
from contextlib import suppress

import grpc
import numpy as np
import pytest
import yaml

from gaitway import GaitwayError, Reason, Silhouettes
from testing.deploy import DEPLOY_DIRECTORY, load_compose_services, require_program, run_program
from testing.server import (
    connect_client,
    encode_walker_silhouettes,
    render_small_masks,
    run_exact_match_server,
    wait_until,
)

CONFIG = DEPLOY_DIRECTORY / "prometheus" / "prometheus.yml"
ALERTS = DEPLOY_DIRECTORY / "prometheus" / "alerts.yml"
RULES = [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]
PANELS = json.loads((DEPLOY_DIRECTORY / "grafana" / "dashboard.json").read_text())["panels"]

# Input series that fire each alert: one value per minute for an hour.
_CALLS = {'gaitway_calls_total{code="OK"}': "0+60x60"}
_UP = 'up{job="gaitway",instance="a"}'
FIRING_SERIES = {
    "GaitwayDown": {_UP: "0x60"},
    "GaitwayReplicaLost": {'up{job="gaitway",instance="b"}': "1x30 stale"},
    "GaitwayRecordUnreadable": {"gaitway_store_up": "1x50 0x9"},
    "GaitwayDiskFull": {'gaitway_refusals_total{reason="STORAGE_FULL"}': "_x55 1x5"},
    "GaitwayAuditLogBehind": {"gaitway_audit_backlog": "0+5x60"},
    "GaitwayFaults": {**_CALLS, 'gaitway_calls_total{code="INTERNAL"}': "0+2x60"},
    "GaitwayWorkersFailing": {"gaitway_worker_failures_total": "0+1x60"},
    "GaitwayQueueFilling": {"gaitway_queue_depth": "30x60", "gaitway_queue_capacity": "32x60"},
    "GaitwayKeysRefused": {'gaitway_calls_total{code="UNAUTHENTICATED"}': "0+60x60"},
    "GaitwayNothingCanMatch": {'gaitway_info{calibrated="false"}': "1x60"},
    "GaitwayTracksUnusable": {'gaitway_track_refusals_total{reason="TOO_SMALL"}': "0+5x60"},
}


def generate_traffic(server):
    standing = Silhouettes(np.repeat(render_small_masks(0)[:1], 50, axis=0))
    with connect_client(server) as client, connect_client(server, "wrong") as unauthenticated:
        client.enroll("alice", encode_walker_silhouettes(0))
        client.identify(encode_walker_silhouettes(0))
        client.identify(encode_walker_silhouettes(1))
        client.verify("alice", encode_walker_silhouettes(0))
        assert client.identify(standing).tracks[0].refusal
        with pytest.raises(GaitwayError):
            unauthenticated.get_server_info()


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """Calls the HTTP API of a Prometheus that has seen each counter of a server rise."""
    executable, directory = require_program("prometheus"), tmp_path_factory.mktemp("prometheus")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"

    def call_api(path, **parameters):
        url = f"http://{address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with urllib.request.urlopen(url) as response:
            return json.load(response)["data"]

    def query_series(query):
        with suppress(OSError):
            return call_api("query", query=query)["result"]

    with run_exact_match_server(directory, "--metrics-port", 0) as server:
        config = yaml.safe_load(CONFIG.read_text())
        config["global"] = {"scrape_interval": "250ms", "evaluation_interval": "250ms"}
        config["rule_files"] = [str(CONFIG.with_name(name)) for name in config["rule_files"]]
        (job,) = config["scrape_configs"]
        del job["dns_sd_configs"]
        job["static_configs"] = [{"targets": [f"127.0.0.1:{server.metrics_port}"]}]
        (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
        options = "--config.file=prometheus.yml", "--storage.tsdb.path=series"
        command = executable, *options, f"--web.listen-address={address}"
        with subprocess.Popen(command, cwd=directory) as process:
            try:
                for call_count in (1, 2):
                    generate_traffic(server)
                    query = f'gaitway_calls_total{{code="UNAUTHENTICATED"}} == {call_count}'
                    wait_until(lambda query=query: query_series(query))
                yield call_api
            finally:
                process.kill()


def test_dashboard_queries_return_numbers(prometheus):
    for panel in PANELS:
        for target in panel["targets"]:
            query = target["expr"].replace("$__rate_interval", "1m")
            series = prometheus("query", query=query)["result"]
            assert any(item["value"][1] != "NaN" for item in series), query
            legend = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
            assert all(legend <= item["metric"].keys() for item in series), query


def test_alert_rules_use_exported_metrics(prometheus):
    (group,) = prometheus("rules")["groups"]
    assert [rule["health"] for rule in group["rules"]] == ["ok"] * len(RULES)
    values = {
        "reason": set(Reason.__members__),
        "code": set(grpc.StatusCode.__members__),
        "calibrated": {"true", "false"},
        "job": {"gaitway"},
    }
    for rule in RULES:
        for name, matchers in re.findall(r"\b(gaitway_\w+|up)({.*?})?", rule["expr"]):
            series = prometheus("query", query=name)["result"]
            assert series, name
            for label, pattern in re.findall(r'(\w+)=~?"(.*?)"', matchers):
                assert series[0]["metric"][label] in values[label]
                assert set(pattern.split("|")) <= values[label]
    inactive = [rule for rule in RULES if rule["alert"] != "GaitwayKeysRefused"]
    assert [rule for rule in inactive if prometheus("query", query=rule["expr"])["result"]] == []


def test_each_alert_fires_only_for_its_series(tmp_path):
    promtool = require_program("promtool")
    run_program(promtool, "check", "config", CONFIG)
    assert list(FIRING_SERIES) == [rule["alert"] for rule in RULES]
    firing = 'count by (alertname) (ALERTS{alertstate="firing"})'
    cases = []
    for alert, series in FIRING_SERIES.items():
        input_series = [{"series": k, "values": v} for k, v in ({_UP: "1x60"} | series).items()]
        expected = [{"labels": f'{{alertname="{alert}"}}', "value": 1}]
        check = {"expr": firing, "eval_time": "60m", "exp_samples": expected}
        cases.append({"interval": "1m", "input_series": input_series, "promql_expr_test": [check]})
    (tmp_path / "cases.yml").write_text(yaml.dump({"rule_files": [str(ALERTS)], "tests": cases}))
    run_program(promtool, "test", "rules", tmp_path / "cases.yml")


def test_tracks_unusable_alert_embed_only_traffic_does_not_fire(tmp_path):
    series = FIRING_SERIES["GaitwayTracksUnusable"] | {"gaitway_usable_tracks_total": "0+5x60"}
    case = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "alert_rule_test": [
            {"alertname": "GaitwayTracksUnusable", "eval_time": "60m", "exp_alerts": []}
        ],
    }
    (tmp_path / "cases.yml").write_text(yaml.dump({"rule_files": [str(ALERTS)], "tests": [case]}))
    run_program(require_program("promtool"), "test", "rules", tmp_path / "cases.yml")


def test_service_addresses_match_compose():
    services = load_compose_services()
    (discovery,) = yaml.safe_load(CONFIG.read_text())["scrape_configs"][0]["dns_sd_configs"]
    scraped = services[discovery["names"][0]]["environment"]
    assert scraped["GAITWAY_METRICS_PORT"] == str(discovery["port"])
    (source,) = yaml.safe_load((DEPLOY_DIRECTORY / "grafana/datasources.yaml").read_text())[
        "datasources"
    ]
    url = urllib.parse.urlsplit(source["url"])
    assert services[url.hostname]["ports"][0]["target"] == url.port
    assert {panel["datasource"]["uid"] for panel in PANELS} == {source["uid"]}
