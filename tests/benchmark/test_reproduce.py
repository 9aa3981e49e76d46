import pandas as pd
import pytest

from cesme import benchmark
from cesme.__main__ import main
from cesme.benchmark._experiments import _cesme_real, _cesme_simulation, _mdgmm_simulation, _printed
from cesme.benchmark._experiments._options import Options


def full(tmp_path):
    return Options(tmp_path / "journal", quick=False, data=None, gene_sets={}, replicates=1)


def test_times_are_paired_over_the_datasets():
    rows = pd.DataFrame({"M": 10, "K": 2, "S": [0.1, 0.2, 0.3], "replicate": 0})
    times = {"ensemble (paper)": [2, 12, 102], "kmeans (paper)": [1, 10, 99], "kmeans (default)": 0}
    table = _mdgmm_simulation._time_leads(
        pd.concat(rows.assign(method=method, seconds=seconds) for method, seconds in times.items())
    )
    assert table.to_dict() == {"kmeans (paper)": {10: "2.000 ± 2.484", "all": "2.000 ± 2.484"}}


def test_the_mdgmm_grid_has_760_datasets_with_their_own_seeds(tmp_path):
    cases = _mdgmm_simulation._cases(full(tmp_path), [])
    assert len({case.load.keywords["random_state"] for case in cases}) == len(cases) == 760


def test_the_oracle_sees_the_latent_values_of_the_same_draw(tmp_path):
    observed, oracle = _cesme_simulation._cases(full(tmp_path))[:2]
    assert observed.settings["transform"] == "exp"
    assert (observed.load().layers["latent"] == oracle.load().X).all()


def test_printed_rows_stand_under_ours_only_for_the_papers_datasets():
    ours = pd.DataFrame("ours", ["ting", "mine", "mean"], [method.name for method in _cesme_real.TABLE_2])
    table = _cesme_real._beside_printed(ours)
    assert list(table.index) == [("ting", "ours"), ("ting", "printed"), ("mine", "ours"), ("mean", "ours")]
    assert list(table.loc["ting", "printed"].iloc[:3]) == ["79.1 (5)", "79.1 (5)", "78.9 (3)"]
    assert set(_printed.TABLE_2_ACCURACY) - set(table) == {"CESME"}


def test_refusals_and_replicates_are_stated():
    rows = pd.DataFrame({"method": "SC", "replicate": [0, 1, 2], "refusal": ["", "no cluster", "no cluster"]})
    text = benchmark.Report("A run", rows, {}, {}, []).to_markdown()
    assert "Replicates of each setting: 3" in text
    assert "|SC|2|nocluster|" in text.replace(" ", "")


def test_names_stay_text_in_the_files(tmp_path):
    names = ["=1+1", "a|b", "@x", "<b>*c*</b>"]
    rows = pd.DataFrame({"dataset": names, "method": "SC", "replicate": 0, "refusal": "", "ari": -0.5})
    table = pd.DataFrame([names], index=["r|1"], columns=names)
    benchmark.Report("A run", rows, {"Along a|b": table}, {}, []).write(tmp_path, "run")
    written = pd.read_csv(tmp_path / "run.csv")
    assert (list(written["dataset"]), written["ari"].max()) == (["'=1+1", "a|b", "'@x", names[3]], -0.5)
    header, _, line = (own for own in (tmp_path / "run.md").read_text().splitlines() if own.startswith("|"))
    escaped = r"|=1+1|a\|b|@x|\<b>\*c\*\</b>|"
    assert (header.replace(" ", ""), line.replace(" ", "")) == ("|index" + escaped, r"|r\|1" + escaped)


def test_the_command_writes_rows_tables_and_figures_and_resumes(folder, counts, tmp_path, capsys):
    counts.var_names = [str(number) for number in range(counts.n_vars)]
    counts.write_h5ad(folder / "no_symbols.h5ad")
    sets = {f"set{first}": [f"gene{gene}" for gene in range(first, first + 8)] for first in range(0, 72, 6)}
    gmt, out = tmp_path / "sets.gmt", tmp_path / "out"
    gmt.write_text("".join("\t".join([name, "", *genes]) + "\n" for name, genes in sets.items()))
    main(
        [
            "reproduce",
            "mdgmm-real",
            "--quick",
            f"--data={folder}",
            "--gene-sets",
            f"Mine={gmt}",
            f"--out={out}",
        ]
    )

    rows = pd.read_csv(out / "mdgmm-real.csv")
    spaces = {("no_symbols", "Transcript"): 8, ("three", "Transcript"): 8, ("three", "Mine"): 8}
    assert rows.groupby(["dataset", "space"]).size().to_dict() == spaces
    assert rows.query("space == 'Transcript' and method == 'hierarchical (default)'")["ari"].min() > 0.9
    text = (out / "mdgmm-real.md").read_text()
    assert "better scores along Transcript, Mine" in text
    assert "Figure 3" in capsys.readouterr().out
    assert sorted(path.name for path in out.glob("*.png") if path.name in text) == [
        "mdgmm-real-figure-3.png",
        "mdgmm-real-figure-4b.png",
    ]
    again = benchmark.reproduce("mdgmm-real", out, quick=True, data=folder, gene_sets={"Mine": gmt})
    assert list(again.rows["seconds"]) == pytest.approx(list(rows["seconds"]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["table-9"], "invalid choice"),
        (["panel"], "give --data a folder"),
        (["panel", "--data", "nowhere"], "not a folder with .h5ad files"),
        (["cesme-starts", "--replicates", "0"], "replicates must be"),
        (["mdgmm-real", "--gene-sets", "kegg.gmt"], "expected NAME=PATH"),
        (["mdgmm-real", "--gene-sets", "KEGG=nowhere.gmt"], "nowhere.gmt"),
    ],
)
def test_bad_arguments_end_with_a_message(arguments, message, tmp_path, capsys):
    with pytest.raises(SystemExit) as stopped:
        main(["reproduce", *arguments, "--out", str(tmp_path)])
    assert stopped.value.code != 0
    assert message in capsys.readouterr().err
