"""`unrain evaluate` with several sets and methods."""

import csv
import json
import math
from pathlib import Path

import numpy as np
import pytest
from samples import add_rain, make_background, make_panning_clip, make_rainy_image, save_image

from unrain.evaluation.formatting import format_latex, format_markdown


def save_gray_images(pattern, level, shape=(20, 28)):
    for index in (1, 2):
        save_image(Path(pattern.format(index)), np.full(shape, level, np.uint8))


def compute_expected_psnr(error_levels):
    return 20 * math.log10(255 / error_levels)


def test_methods_are_rows_and_sets_are_columns(unrain):
    for name, error in (("light", 10), ("heavy", 40)):
        save_gray_images(name + "/test/rainy/rain-{:03}.png", 100 + error)
        save_gray_images(name + "/test/clean/norain-{:03}.png", 100)
        save_gray_images(f"prenet/{name}/{{:03}}_PReNet_x2.png", 100 + error // 10, (16, 24))
    arguments = "evaluate", "light/test", "heavy/test", "--results", "PReNet=prenet"
    outputs = "--csv", "a.csv", "--markdown", "a.md", "--latex", "a.tex"
    outcome = unrain(*arguments, *outputs, "--metric", "psnr_y")
    assert outcome.out.splitlines()[:3] == [
        "method  light (psnr_y)  heavy (psnr_y)",
        "input            28.13           16.09",
        "PReNet           48.13           36.09",
    ]
    assert "PReNet on heavy: 2 of 2 results are cropped" in outcome.err
    assert "| PReNet | 48.13 | 36.09 |" in Path("a.md").read_text().splitlines()
    assert r"PReNet & 48.13 & 36.09 \\" in Path("a.tex").read_text().splitlines()
    rows = {row["method"]: row for row in csv.DictReader(Path("a.csv").read_text().splitlines())}
    assert float(rows["PReNet"]["heavy/psnr_y"]) == pytest.approx(compute_expected_psnr(4), 1e-4)
    assert "already exists" in unrain(*arguments, *outputs, status=1).err


def test_merged_data_sets_give_a_warning(unrain):
    for directory in ("a/rainy", "a/clean", "b/rainy", "b/clean"):
        save_gray_images(f"both/{directory}/{{}}.png", 1)
    assert "2 data sets are averaged together" in unrain("evaluate", "both").err


def test_result_names_match_a_ground_truth_directory(unrain):
    save_gray_images("clean/norain-{:03}.png", 100)
    save_gray_images("prenet/{:03}_PReNet_x2.png", 102, (16, 24))
    outcome = unrain("evaluate", "prenet", "--truth", "clean", "--json")
    actual = json.loads(outcome.out)["mean"]["psnr_y"]
    assert actual == pytest.approx(compute_expected_psnr(2), 1e-4)
    assert "cropped" in outcome.err


def test_each_model_scores_as_it_does_alone(unrain):
    clean = make_panning_clip(3, 48, 64)
    for index, (rainy, ground_truth) in enumerate(zip(add_rain(clean), clean, strict=True)):
        save_image(Path(f"set/rainy/{index}.png"), rainy)
        save_image(Path(f"set/clean/{index}.png"), ground_truth)
    models = "--model", "photo", "--model", "video"
    output = json.loads(unrain("evaluate", "set", *models, "--json", "--report", "a.html").out)
    means = {each["method"]: each["mean"] for each in output["evaluations"]}
    assert list(means) == ["input", "photo", "video"]
    for name in ("photo", "video"):
        alone = json.loads(unrain("evaluate", "set", "--model", name, "--json").out)
        assert means[name] == alone["mean"]
    assert Path("a.html").read_text().count("<figure>") == 4


def test_names_stay_text_in_every_format(unrain):
    save_image(Path("=set/rainy/<script>.png"), make_rainy_image())
    save_image(Path("=set/clean/<script>.png"), make_background())
    outputs = "--report", "a.html", "--csv", "a.csv"
    unrain("evaluate", "=set", "--results", "@<script>==set/clean", *outputs)
    page = Path("a.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;.png" in page
    assert page.count('src="') == page.count('src="data:image/png') == 3
    header, row = csv.reader(Path("a.csv").read_text().splitlines())
    assert (header[1], row[0]) == ("'=set/psnr_y", "'@<script>")
    table = [["psnr_y"], [r"_a|<b> 5% \x"]]
    assert format_markdown(table).splitlines() == ["| psnr_y |", "|---|", r"| \_a\|\<b\> 5% \\x |"]
    assert r"5\% \textbackslash{}x \\" in format_latex(table)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["a", "--results", "b"], 2, "expected NAME=DIR"),
        (["a", "--results", "x=a", "--results", "x=b"], 2, "two methods are named x"),
        (["a", "b", "--results", "x=b"], 1, "each needs a subdirectory"),
        (["a", "b", "--truth", "a"], 2, "one ground truth for each of the 2 sets"),
        (["a", "./a"], 2, "given twice"),
        (["a", "--metric", "lpips"], 2, "expected one of"),
        (["a", "--truth", "b", "--crop-border", 10], 1, "leaves nothing of 28x20"),
    ],
)
def test_invalid_arguments_are_rejected(unrain, arguments, status, message):
    save_gray_images("a/{}.png", 1)
    save_gray_images("b/{}.png", 1)
    assert message in unrain("evaluate", *arguments, status=status).err
