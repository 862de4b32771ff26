"""Which commands start warm, and with what.

`dvc` and the stage `check` cannot, since `check` looks for `dvc` among its ancestors. Nor can
Prefect, which reads its settings when it is imported.
"""

_MLFLOW = (
    "mlflow.pyfunc mlflow.store.model_registry.sqlalchemy_store "
    "mlflow.store.tracking.sqlalchemy_store onnxruntime pandas"
)
KINDS = {
    "pipeline": (
        r"-m kneeml\.(pipeline |stages\.)(detector|validate|search|train|package|report)"
        r"|/kneeml (adapt|export|explain|search|upgrade)\b"
        r"|/tests/(releases/\w+|training/ranks)\.py ",
        f"{_MLFLOW} mlflow.db alembic.command "
        "great_expectations lightning.pytorch matplotlib.figure onnxruntime.quantization "
        "onnxscript.function_libs.torch_lib.ops optuna scipy.stats sklearn.manifold "
        "sklearn.linear_model timm torch._dynamo torch.onnx._internal.exporter._compat",
    ),
    # Without torch, which a package must not need.
    "serving": (
        r"/mlflow models serve |/uvicorn .*mlflow\.pyfunc|/probe\.py "
        r"|(/kneeml |-m kneeml\.pipeline |-m kneeml\.stages\.)promote"
        r"|-m kneeml\.(pipeline |stages\.)(index|cohort) ",
        f"{_MLFLOW} mlflow.pyfunc.scoring_server fastapi uvicorn",
    ),
}
"""A pattern in the command line, and the libraries."""
