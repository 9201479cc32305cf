"""Granting the ACLs that docs/operations.md lists."""

import re

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)

from tests.paths import ROOT
from tests.stack import eventually

_ROW = re.compile(r"^\| ([\w ]+) \| ([\w, ]+) \| (topic|group) \| (.*) \|$", re.M)


def grant(fleet, user, purpose, kinds=("topic", "group")):
    rows = _ROW.findall((ROOT / "docs/operations.md").read_text())
    bindings = [
        AclBinding(
            ResourceType[kind.upper()],
            f"{fleet.prefix}.{name.rstrip('*')}",
            ResourcePatternType.PREFIXED if name.endswith("*") else ResourcePatternType.LITERAL,
            f"User:{user}",
            "*",
            AclOperation[re.sub("(?<=.)(?=[A-Z])", "_", operation).upper()],
            AclPermissionType.ALLOW,
        )
        for who, operations, kind, names in rows
        if who == purpose and kind in kinds
        for operation in operations.split(", ")
        for name in re.findall("`(.*?)`", names)
    ]
    admin = AdminClient({"bootstrap.servers": fleet.stack.kafka})
    for created in admin.create_acls(bindings).values():
        created.result()

    # The controller answers before the broker has applied them.
    of_user = AclBindingFilter(
        ResourceType.ANY,
        None,
        ResourcePatternType.ANY,
        f"User:{user}",
        None,
        AclOperation.ANY,
        AclPermissionType.ANY,
    )
    eventually(lambda: set(bindings) <= set(admin.describe_acls(of_user).result()))
