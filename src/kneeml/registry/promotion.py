"""Running the gate on a version, recording it, and moving the aliases."""

import hashlib

import pandas as pd
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from kneeml.params.schema import Gate
from kneeml.registry.gate import run_gate
from kneeml.registry.store import champion
from kneeml.registry.versions import package_of


def challenge(
    client: MlflowClient, version: ModelVersion, cases: pd.DataFrame, params: Gate
) -> bool:
    """Promote the version if it passes the gate, and say whether it is champion now."""
    name, number = version.name, str(version.version)
    holder = champion(client, name)
    if holder and str(holder.version) == number:
        return True
    client.set_registered_model_alias(name, "challenger", number)
    grounds = f"{params} {holder and holder.version} {cases[['digest', 'truth']].to_csv()}"
    grounds = hashlib.sha256(grounds.encode()).hexdigest()[:16]
    if version.tags.get("lost_on") == grounds:
        return False

    old = package_of(client, holder) if holder else None
    verdicts = run_gate(package_of(client, version), old, cases, params)
    for key in version.tags:
        if key.startswith("gate.") or key == "lost_on":
            client.delete_model_version_tag(name, number, key)
    for check, verdict in verdicts.items():
        client.set_model_version_tag(name, number, f"gate.{check}", str(verdict))
    if not all(verdict.passed for verdict in verdicts.values()):
        if all(verdict.final for verdict in verdicts.values()):
            client.set_model_version_tag(name, number, "lost_on", grounds)
        return False

    if holder:
        client.set_registered_model_alias(name, "previous", holder.version)
    client.set_registered_model_alias(name, "champion", number)
    client.delete_registered_model_alias(name, "challenger")
    return True
