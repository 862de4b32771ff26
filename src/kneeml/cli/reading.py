"""The commands that put answers in front of a reader."""

import getpass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from kneeml.cli import HERE
from kneeml.errors import KneemlError
from kneeml.server.review import REVIEW_FOLDER

app = Typer()
Models = Annotated[
    list[str] | None,
    Option("--model", help="By default, starter. Give it again to add a model for MRI."),
]
Folder = Annotated[Path, Option(help="Where decisions and received images are kept.")]


@app.command()
def review(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="[PATH...]", help="Files, folders, or a workspace's data sets."),
    ] = None,
    model: Models = None,
    port: Annotated[int, Option(min=1, max=65535, help="On 127.0.0.1.")] = 8642,
    reader: Annotated[str | None, Option(help="By default, your user name.")] = None,
    readers: Annotated[
        str | None,
        Option(metavar="NAME,NAME", help="A study: each reads blind and apart, by their own link."),
    ] = None,
    repeat: Annotated[
        float | None,
        Option(metavar="SHARE", min=0, max=1, help="Of a study's cases, to be read twice."),
    ] = None,
    folder: Folder = REVIEW_FOLDER,
    export: Annotated[
        Path | None,
        Option(
            help="Serve nothing, and write the labels for the last --model here: the reader's, or "
            "a study's with its agreement."
        ),
    ] = None,
) -> None:
    """Grade films and exams in a browser, blind by default, alone or as a study's readers."""
    from kneeml.server.review import commands

    reader, paths, models = (reader or "").strip(), paths or [], model or []
    names = [] if readers is None else [name.strip() for name in readers.split(",")]
    if reader and names:
        raise KneemlError("Give --reader to read alone, or --readers for a study, but not both.")
    is_study = not reader and bool(commands.study_in(folder) or (names and not export))
    if not is_study and (names or repeat is not None):
        raise KneemlError(f"There is no study in {folder}. Begin one with PATH and --readers.")
    reader = "" if is_study else reader or getpass.getuser()
    if export:
        print(commands.write_labels(HERE, folder, models, reader, export))
    elif is_study:
        commands.serve(commands.open_study(HERE, paths, models, folder, names, repeat), port)
    else:
        commands.serve([commands.open_review(HERE, paths, models, folder, reader)], port)


@app.command()
def listen(
    port: Annotated[int, Option(min=1, max=65535, help="Its AE title is KNEEML.")],
    send_to: Annotated[str, Option(metavar="AET@HOST:PORT", help="The archive.")],
    model: Models = None,
    host: Annotated[str, Option(help="Any but loopback needs --allow.")] = "127.0.0.1",
    allow: Annotated[
        list[str] | None,
        Option(metavar="AET@ADDRESS", help="A caller to accept. It can be repeated."),
    ] = None,
    quiet_seconds: Annotated[
        float, Option(min=0, help="An MRI study is whole after so long with no new image.")
    ] = 60,
    keep_days: Annotated[
        float, Option(min=0, help="Delete images so long after their results were sent.")
    ] = 7,
    folder: Folder = REVIEW_FOLDER,
    tls_cert: Annotated[Path | None, Option(help="This node's certificate, as PEM.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its private key.")] = None,
    tls_ca: Annotated[
        Path | None, Option(help="The authority that signed its peers' certificates.")
    ] = None,
) -> None:
    """Be a DICOM node: take radiographs and MRI, and send a report and a picture to an archive."""
    from kneeml.server.node.peers import Network

    network = Network(host, port, send_to, allow or [], tls_cert, tls_key, tls_ca)
    from kneeml.server.node.run import run_node

    run_node(HERE, network, model or [], folder, quiet_seconds, keep_days)
