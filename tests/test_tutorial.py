"""The commands and keys of docs/tutorial.md, read from the page and run at a small size."""

import re
from pathlib import Path

from showharness.data.episodes import read_episodes

PAGE = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text(encoding="utf-8")
X_KEY_NAMES = {"Space": "space", "Enter": "Return"}


def commands_and_outputs():
    """Return each `showharness` command of the page, with the output lines that it shows."""
    commands = []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL):
        if language == "text":
            commands[-1][1].extend(line for line in block.splitlines() if line != "...")
        elif block.startswith("showharness "):
            commands.append((block.strip().removeprefix("showharness "), []))
    return commands


def first_episode_keys():
    names = " ".join(re.findall(r"^\| \d \|.*\| `(.*)` \|$", PAGE, re.MULTILINE)).split()
    return [X_KEY_NAMES.get(name, name.lower()) for name in names]


def make_small(command, tiny_model):
    command = command.replace("HuggingFaceTB/SmolVLM-256M-Instruct", str(tiny_model))
    command = command.replace("--max-steps 200", "--max-steps 2 --batch-size 4 --picture-size 64")
    command = command.replace("--episodes 40", "--episodes 9")  # of ten, one is for validation
    return command.replace("--episodes 50", "--episodes 2 --max-steps 3 --processes 1")


def without_figures(line):
    """Keep a line's wording, and remove what depends on the amount of data and training."""
    line = re.sub(r"^(Ended by|Failures): .*", r"\1", line)
    return " ".join(re.sub(r"\d[\d.,]*( m?s\b)?", "N", line).split())


def without_times(lines):
    return {re.sub(r"[\d.]+ m?s\b", "TIME", line) for line in lines}


def test_the_tutorial_can_be_followed(launch, display, smolvlm, tmp_path):
    def finish(command, shown):
        process = launch(display, *make_small(command, smolvlm).split(), cwd=tmp_path).process
        output, errors = process.communicate(timeout=300)
        assert process.returncode == 0, errors
        printed = (output + errors).splitlines()
        assert set(map(without_figures, shown)) <= set(map(without_figures, printed))
        return printed

    def open_window(command):
        window = launch(display, *command.split(), "--listen", "--port", "0", cwd=tmp_path)
        window.focus()
        return window

    check, record, collect, info, train, watch, evaluate = commands_and_outputs()
    assert without_times(check[1]) <= without_times(finish(*check))  # the same steps for all

    window = open_window(record[0])
    window.press(*first_episode_keys())
    window.until(lambda: window.status["message"].startswith("Saved"))
    assert f"The window says `{window.status['message']}`" in PAGE  # so the simulator agrees
    window.quit()

    finish(*collect)
    assert finish(*info)[0].startswith("10 episodes (10 successful)")
    finish(*train)
    assert (tmp_path / "my-adapter" / "training.png").exists()

    window = open_window(watch[0])
    window.until(lambda: window.status["steps"] > 0)
    window.quit()
    (episode,) = read_episodes(tmp_path / "corrections")
    assert episode.steps(pictures=False)[0].source == "policy"

    finish(*evaluate)
    assert (tmp_path / "my-report" / "report.html").exists()
