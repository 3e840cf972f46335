"""JupyterLab on loopback, in a headless Chromium."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
SETTINGS = '{"windowingMode": "none"}'  # or cells that are out of sight are not drawn


@contextmanager
def jupyter_lab(folder):
    """Gives a function that opens a notebook of `folder`, runs all of it and returns the page."""
    from playwright.sync_api import sync_playwright

    with socket.create_server(("127.0.0.1", 0)) as free:
        port, token = free.getsockname()[1], secrets.token_hex()
    settings = (
        folder / ".jupyter/lab/user-settings/@jupyterlab/notebook-extension/tracker.jupyterlab-settings"
    )
    settings.parent.mkdir(parents=True, exist_ok=True)
    settings.write_text(SETTINGS)
    words = [
        sys.executable,
        "-m",
        "jupyterlab",
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        f"--port={port}",
    ]
    words += [
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.expose_app_in_browser=True",
    ]
    words += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    own = {"JUPYTER_TOKEN": token, "JUPYTER_CONFIG_DIR": str(folder / ".jupyter")}
    with (folder / "server.log").open("w") as log:
        server = subprocess.Popen(words, cwd=folder, env=os.environ | own, stdout=log, stderr=log)
    try:
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page()
            page.set_viewport_size({"width": 1280, "height": 720})
            page.set_default_timeout(240_000)

            def run(name):
                page.goto(f"http://127.0.0.1:{port}/lab/tree/{name}?reset&token={token}")
                kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
                page.wait_for_function(f"{kernel}?.status === 'idle'")
                page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells').then(() => null)")
                return page

            yield run
    finally:
        server.terminate()
        server.wait()
