"""Arguments: the `gputime` command, and the `server` example."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

gputime, server = sys.argv[1:]
folder = tempfile.TemporaryDirectory()
ranks = []


def tmux(*arguments):
    command = ["tmux", "-u", "-f", "/dev/null", "-S", f"{folder.name}/tmux", *arguments]
    return subprocess.run(command, cwd=folder.name, check=True, capture_output=True, text=True).stdout


def expect(what, holds):
    end = time.monotonic() + 60
    while not holds(screen := tmux("capture-pane", "-p")):
        if time.monotonic() > end:
            sys.exit(f"expected {what} in:\n{screen}")
        time.sleep(0.1)
    print(f"ok: {what}")
    return screen


def shows(*patterns):
    return expect(" and ".join(patterns), lambda screen: all(re.search(it, screen, re.M) for it in patterns))


def start(rank):
    variables = {**os.environ, "RANK": str(rank), "GPUTIME_JSON": "rank%q{RANK}.json"}
    command = ["nice", server, "100000000"]
    return subprocess.Popen(command, cwd=folder.name, env=variables, stdout=subprocess.DEVNULL)


def check():
    tmux("new-session", "-d", "-x", "120", "-y", "30", "env PS1='$ ' sh")
    tmux("send-keys", f"stty -g >before; {gputime} top rank0.json 'rank*.json'; echo left $?", "Enter")
    shows("2 missing")
    ranks.extend(map(start, range(8)))
    print(shows("8 running", "The last .* of 8 runs", r"^rank7.json +running +\S*\d%.*[▁-█]{3}$", r"^├ decode .*%.* [µm]s"))

    shell = tmux("display-message", "-p", "#{pane_pid}").strip()
    top = subprocess.check_output(["pgrep", "-P", shell], text=True).strip()
    if any("socket:" in os.path.realpath(file) for file in Path(f"/proc/{top}/fd").iterdir()):
        sys.exit("it has opened a socket")

    tmux("send-keys", "ss")
    shows("sort: calls", "^├ decode")
    tmux("send-keys", "/", "PREFq", "BSpace", "Enter")
    expect("only the rows that match", lambda screen: "└ prefill" in screen and "decode" not in screen)
    tmux("send-keys", "Escape")
    shows("decode")
    tmux("send-keys", "Tab", "Tab")
    shows("s of rank[1-7].json")
    tmux("send-keys", "Left", "Left", "Space")
    paused = shows("paused", "of 8 runs")
    time.sleep(3)
    if tmux("capture-pane", "-p") != paused:
        sys.exit("it went on while paused")
    tmux("send-keys", "Space")
    expect("new figures", lambda screen: "paused" not in screen)

    ranks[6].send_signal(signal.SIGKILL)
    shows("7 running, 1 quiet", r"^rank6.json +quiet \d+ s")
    tmux("resize-window", "-x", "60", "-y", "12")
    print(shows("and 4 more", "^rank6.json +quiet", "^request .*%", r"↓ 2 more.*\n\Z"))
    tmux("send-keys", "Down", "Down")
    expect("the last row", lambda screen: "└" in screen and "↓" not in screen)
    for width, height in (1, 1), (3, 40), (200, 2), (14, 7):
        tmux("resize-window", "-x", str(width), "-y", str(height))
        time.sleep(0.4)
    tmux("resize-window", "-x", "200", "-y", "50")
    shows("^rank0.json", "^rank7.json", r"last \d\d\d s$", r"q quit.*\n\Z")

    ranks[6] = start(6)
    shows("8 running", rf"^rank6.json +running .* {ranks[6].pid} ")
    tmux("send-keys", "q")
    shows("^left 0")
    tmux("send-keys", f"{gputime} top rank0.json; stty -g | cmp - before && echo as it was", "Enter")
    shows("1 running")
    tmux("send-keys", "C-c")
    shows("^as it was")


try:
    check()
finally:
    for rank in ranks:
        rank.kill()
        rank.wait()
    tmux("kill-server")
