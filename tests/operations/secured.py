"""A Kafka and a Redis that ask for TLS and passwords. The Kafka has ACLs and awkward defaults."""

import subprocess
from pathlib import Path
from urllib.parse import quote

import trustme
from confluent_kafka.admin import (
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from cryptography.hazmat.primitives import serialization

from tests.operations.support import free_ports
from tests.paths import ROOT
from tests.stack import Fleet, Stack

USER = "daimon"
#: These may do only what an ACL allows. They sign in with PLAIN.
LIMITED_USERS = ("worker", "publisher", "subscriber", "stranger")
KAFKA_PASSWORD = "kafka-s3cret"
REDIS_PASSWORD = "redis/s3cret@1"

_KAFKA = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:{CONTROLLER}
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,{protocols}
inter.broker.listener.name=PLAINTEXT
listeners={listeners},CONTROLLER://127.0.0.1:{CONTROLLER}
advertised.listeners={listeners}
log.dirs={folder}/kafka-data
log.index.size.max.bytes=1048576
log.cleaner.dedupe.buffer.size=16777216
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
ssl.keystore.type=PEM
ssl.keystore.location={folder}/server.pem
ssl.truststore.type=PEM
ssl.truststore.location={folder}/ca.pem
listener.name.ssl.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:daimon
ssl.principal.mapping.rules=RULE:^.*$/daimon/
create.topic.policy.class.name=HostedPolicy
unclean.leader.election.enable=true
min.insync.replicas=2
message.max.bytes=1000000
socket.request.max.bytes=1010000
"""
_SASL = """
{at}.plain.sasl.jaas.config={modules}.plain.PlainLoginModule required {users};
{at}.oauthbearer.sasl.jaas.config={modules}.oauthbearer.OAuthBearerLoginModule required \
unsecuredLoginStringClaim_sub="broker";
{at}.scram-sha-256.sasl.jaas.config={modules}.scram.ScramLoginModule required;
{at}.scram-sha-512.sasl.jaas.config={modules}.scram.ScramLoginModule required;
"""
_REDIS = """
bind 127.0.0.1
port 0
tls-port {REDIS}
tls-cert-file "{folder}/server.pem"
tls-key-file "{folder}/server.pem"
tls-auth-clients no
requirepass "{password}"
dir "{folder}"
set-proc-title no
"""
_LISTENERS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")


class SecuredStack(Stack):
    """The broker has a listener for each protocol. `SSL` also wants a client's certificate."""

    def __init__(self, folder):
        super().__init__(folder)
        names = (*_LISTENERS, "CONTROLLER", "REDIS")
        ports = self.ports = dict(zip(names, free_ports(len(names)), strict=True))
        listeners = ",".join(f"{name}://{self.listener(name)}" for name in _LISTENERS)
        protocols = ",".join(f"{name}:{name}" for name in _LISTENERS)
        kafka = _KAFKA.format(folder=folder, listeners=listeners, protocols=protocols, **ports)
        for name in ("sasl_plaintext", "sasl_ssl"):
            kafka += _SASL.format(
                at=f"listener.name.{name}",
                modules="org.apache.kafka.common.security",
                users=" ".join(f'user_{u}="{KAFKA_PASSWORD}"' for u in (USER, *LIMITED_USERS)),
            )
        authority = trustme.CA()
        files = {
            "ports": "{PLAINTEXT} {CONTROLLER} {REDIS}\n".format(**ports),
            "kafka.properties": kafka,
            "redis.conf": _REDIS.format(folder=folder, password=REDIS_PASSWORD, **ports),
            "ca.pem": authority.cert_pem.bytes().decode(),
            "server.pem": _key_and_certificate(authority.issue_cert("127.0.0.1")),
            "client.pem": _key_and_certificate(authority.issue_cert("client.example")),
        }
        for name, text in files.items():
            (self.folder / name).write_text(text)
        _compile_policy(self.folder / "kafka-plugins")

    def listener(self, protocol):
        return f"127.0.0.1:{self.ports[protocol]}"

    def up(self):
        super().up()
        admin = AdminClient({"bootstrap.servers": self.kafka})
        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            info = ScramCredentialInfo(mechanism, 4_096)
            change = UserScramCredentialUpsertion(USER, info, KAFKA_PASSWORD.encode())
            admin.alter_user_scram_credentials([change])[USER].result()
        return self


def redis_url(stack, password=REDIS_PASSWORD):
    address = f"127.0.0.1:{stack.ports['REDIS']}"
    return f"rediss://:{quote(password, safe='')}@{address}?ssl_ca_certs={stack.folder}/ca.pem"


def fleet_on(stack, folder, protocol="SASL_SSL", mechanism="SCRAM-SHA-512", **changes):
    fleet = Fleet(stack, folder, DAIMON_PARTITIONS=1)
    variables = {"KAFKA": stack.listener(protocol), "REDIS": redis_url(stack)}
    if "SSL" in protocol:
        variables |= {"KAFKA_TLS": "true", "KAFKA_CA_FILE": stack.folder / "ca.pem"}
    if "SASL" in protocol:
        variables |= {"KAFKA_SASL": mechanism, "KAFKA_USERNAME": USER}
        variables["KAFKA_PASSWORD"] = KAFKA_PASSWORD
    else:
        variables |= dict.fromkeys(
            ["KAFKA_CERT_FILE", "KAFKA_KEY_FILE"], stack.folder / "client.pem"
        )
    fleet.env |= {f"DAIMON_{name}": str(value) for name, value in (variables | changes).items()}
    return fleet


def _compile_policy(folder):
    """With the compiler's module, since a machine that only runs Java has no `javac` command."""
    libs = subprocess.check_output([ROOT / "deploy/local/install"], text=True).strip()
    (clients,) = Path(libs).glob("kafka-clients-*.jar")
    source = Path(__file__).with_name("HostedPolicy.java")
    compiler = ["java", "-m", "jdk.compiler/com.sun.tools.javac.Main"]
    subprocess.run([*compiler, "-cp", clients, "-d", folder, source], check=True)


def _key_and_certificate(issued):
    # Kafka reads only PKCS #8.
    key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return (key + issued.cert_chain_pems[0].bytes()).decode()
