"""The stage commands of kneeml 0.1, as aliases of `python -m kneeml.pipeline STAGE`."""
