"""mosquitto's clients and broker, and Paho."""

import json
import subprocess

import paho.mqtt.client as paho
import pytest
from conftest import eventually, free_port, publish


def readings(device, numbers):
    return [json.dumps({"serial": device, "ts": f"2026-12-01T08:{n // 60:02}:{n % 60:02}Z", "v": n}) for n in numbers]


def values(settee, device):
    return [row["v"] for row in settee.rows("read", device)]


@pytest.mark.parametrize("version", ["31", "311", "5"])
def test_mosquitto_pub_at_each_qos(settee, version):
    port = settee.start("--mqtt", 0, "--mqtt-topic", "plant/{device}/{field}")["mqtt"]
    for qos in "012":
        publish(port, "-V", version, "-q", qos, "-t", "any", lines=readings(f"q{qos}", range(50)))
    publish(port, "-V", version, "-q", "1", "-t", "plant/pump/v", "-m", "21.5")
    publish(port, "-V", version, "-q", "2", "-t", "plant/pump/v", "-m", "{broken", check=False)
    eventually(lambda: settee.counts()["mqtt"]["readings"] == 151)
    settee.kill()
    assert [values(settee, f"q{qos}") for qos in "12"] == [list(range(50))] * 2
    assert values(settee, "pump") == [21.5]
    assert settee.rows("query", "SELECT origin, text FROM rejected") == [{"origin": "plant/pump/v", "text": "{broken"}]


def test_the_rules_on_passwords_and_addresses(settee):
    refused = settee.run("serve", "--port", "0", "--mqtt", "0", "--listen", "0.0.0.0")
    assert refused.returncode == 2 and "a password of your own" in refused.stderr
    port = settee.start("--mqtt", 0, CB_PASSWORD="a-long-secret")["mqtt"]
    for login in [None, ("Administrator", "password")]:
        done = publish(port, "-q", "1", "-t", "a/v", "-m", "1", login=login, check=False)
        assert done.returncode != 0 and "bad user name or password" in done.stderr
    publish(port, "-q", "1", "-t", "a/v", "-m", "2", login=("Administrator", "a-long-secret"))
    assert values(settee, "a") == [2]


def test_tls_from_a_device_and_to_a_broker(settee, mosquitto, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1 -days 2"
    request += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True)
    subprocess.run(["mosquitto_passwd", "-b", "-c", tmp_path / "users", "gateway", "secret"], check=True)
    mosquitto.start(f"certfile {certificate}", f"keyfile {key}", "password_file users")
    own = ["--mqtt", 0, "--tls", "--tls-cert", certificate, "--tls-key", key]
    broker = ["--mqtt-broker", f"mqtts://127.0.0.1:{mosquitto.port}", "--mqtt-cacert", certificate]
    ready = settee.start(*own, *broker, MQTT_USERNAME="gateway", MQTT_PASSWORD="secret")
    eventually(lambda: settee.counts()["broker"]["subscribed"])
    options = ["--cafile", str(certificate), "-q", "1", "-t", "any"]
    publish(ready["tls"]["mqtt"], *options, lines=readings("a", range(500)))
    publish(mosquitto.port, *options, lines=readings("b", range(500)), login=("gateway", "secret"))
    eventually(lambda: settee.counts()["mqtt"]["readings"] == 1000)
    assert values(settee, "a") == values(settee, "b") == list(range(500))


def test_the_broker_keeps_messages_while_settee_is_away_and_may_restart_too(settee, mosquitto):
    options = ["--mqtt-broker", f"mqtt://127.0.0.1:{mosquitto.port}", "--mqtt-topic", "site/{device}/#"]
    settee.start(*options)
    assert settee.counts()["broker"]["error"]
    mosquitto.start("allow_anonymous true")
    eventually(lambda: settee.counts()["broker"]["subscribed"])

    def send(numbers):
        publish(mosquitto.port, "-q", "1", "-t", "site/timed", lines=readings("x", numbers))
        publish(mosquitto.port, "-q", "2", "-t", "site/untimed/v", lines=[str(n) for n in numbers])

    send(range(300))
    settee.kill()
    send(range(300, 600))
    settee.start(*options)
    eventually(lambda: len(values(settee, "untimed")) >= 600)
    mosquitto.stop()
    mosquitto.start("allow_anonymous true")
    send(range(600, 900))
    eventually(lambda: len(values(settee, "untimed")) >= 900)
    assert values(settee, "timed") == sorted(values(settee, "untimed")) == list(range(900))


def test_paho_goes_on_through_kills_and_each_reading_is_there_once(settee):
    port, count, acknowledged = free_port(), 1000, []
    settee.start("--mqtt", port)
    client = paho.Client(paho.CallbackAPIVersion.VERSION2, "pump", clean_session=False)
    client.username_pw_set("Administrator", "password")
    client.reconnect_delay_set(0.05, 0.2)
    client.on_publish = lambda *_: acknowledged.append(True)
    client.connect("127.0.0.1", port)
    client.loop_start()
    for number, timed in enumerate(readings("timed", range(count))):
        client.publish("any", timed, qos=1)
        client.publish("untimed/v", str(number), qos=2)
        if number % 250 == 200:
            eventually(lambda least=2 * number - 200: len(acknowledged) > least)
            settee.kill()
            settee.start("--mqtt", port)
    eventually(lambda: len(acknowledged) >= 2 * count)
    settee.kill()
    client.loop_stop()
    assert values(settee, "timed") == sorted(values(settee, "untimed")) == list(range(count))
