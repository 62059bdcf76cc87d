"""Keyspaces, users, TLS, and the services that Settee lacks."""

from datetime import timedelta

import pytest
from couchbase import exceptions
from couchbase.diagnostics import PingState
from couchbase.management.collections import CreateCollectionSettings
from couchbase.management.users import Group, Role, User
from couchbase.management.views import DesignDocumentNamespace
from couchbase.search import MatchAllQuery


def test_a_new_collection_works_at_once_and_outlasts_a_flush(cluster, bucket):
    manager = bucket.collections()
    manager.create_scope("s")
    manager.create_collection("s", "c", CreateCollectionSettings(max_expiry=timedelta(hours=1)))
    with pytest.raises(exceptions.CollectionAlreadyExistsException):
        manager.create_collection("s", "c")
    items = bucket.scope("s").collection("c")
    items.insert("k", {})
    assert items.get("k", with_expiry=True).expiry_time is not None
    cluster.buckets().flush_bucket(bucket.name)
    assert not items.exists("k").exists
    items.insert("k", {})
    manager.drop_scope("s")
    assert [scope.name for scope in manager.get_all_scopes()] == ["_default"]


def test_a_role_is_taken_from_an_open_connection(connect, cluster, bucket):
    users = cluster.users()
    users.upsert_group(Group(name="writers", roles={Role("data_writer", bucket.name)}))
    roles = {Role("data_reader", bucket.name)}
    users.upsert_user(User(username="ann", password="secret", roles=roles, groups={"writers"}))
    items = connect("ann", "secret").bucket(bucket.name).default_collection()
    items.upsert("k", {"n": 1})
    users.drop_group("writers")
    with pytest.raises(exceptions.AuthenticationException):
        items.upsert("k", {"n": 2})
    assert items.get("k").content_as[dict] == {"n": 1}
    with pytest.raises(exceptions.AuthenticationException):
        connect("ann", "not-the-secret")
    users.drop_user("ann")


def test_every_service_answers_under_verified_tls(connect, ready):
    cluster = connect(address=ready["connection_string"], cert_path=ready["tls"]["certificate"])
    assert ready["connection_string"].startswith("couchbases://")
    items = cluster.bucket("default").default_collection()
    items.upsert("tls", "x" * 3_000_000)
    assert len(items.get("tls").content_as[str]) == 3_000_000
    assert cluster.buckets().get_bucket("default").name == "default"
    states = {report.state for reports in cluster.ping().endpoints.values() for report in reports}
    assert states == {PingState.OK}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "call",
    [
        lambda cluster, _: list(cluster.search_query("index", MatchAllQuery())),
        lambda cluster, _: cluster.search_indexes().get_all_indexes(),
        lambda cluster, _: cluster.eventing_functions().get_all_functions(),
        lambda _, bucket: list(bucket.view_query("design", "view")),
        lambda _, bucket: bucket.view_indexes().get_all_design_documents(DesignDocumentNamespace.PRODUCTION),
    ],
)
def test_a_lacking_service_is_an_error_and_no_timeout(cluster, bucket, call):
    with pytest.raises(exceptions.CouchbaseException) as raised:
        call(cluster, bucket)
    assert "timeout" not in type(raised.value).__name__.lower()
