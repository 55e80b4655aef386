"""The command lines of a throwaway MariaDB, which the fault tests use too."""

import os
import shutil
from pathlib import Path


def installer(program: Path) -> str | None:
    search = [str(program.parent), str(program.parent.parent / "bin"), os.environ.get("PATH", "")]
    return shutil.which("mariadb-install-db", path=os.pathsep.join(search))


def storage_options(data: Path, scratch: Path) -> list[str]:
    """The first options of both the installer and the server."""
    options = ["--no-defaults", f"--datadir={data}"]
    options += ["--innodb-log-file-size=8M", "--innodb-buffer-pool-size=32M"]
    # A server that starts deletes the temporary tables of any other that shares this folder.
    options.append(f"--tmpdir={scratch}")
    if os.geteuid() == 0:
        options.append("--user=root")
    return options


def server_options(host: str, port: int, socket: Path, setup: Path) -> list[str]:
    """`setup` holds statements that run at each start."""
    options = [f"--bind-address={host}", f"--port={port}", "--skip-name-resolve"]
    return [*options, f"--socket={socket}", f"--init-file={setup}"]
