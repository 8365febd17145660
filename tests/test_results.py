import results


def test_the_results_page_is_what_the_committed_files_give():
    assert results.PAGE.read_text("utf-8") == results.page()
    assert {path.stem for path in results.RESULTS.iterdir()} <= results.shown_runs()


def test_a_figure_is_shown_only_once_its_run_is_added(plain_run, tmp_path, monkeypatch):
    monkeypatch.setattr(results, "RESULTS", tmp_path)
    config = plain_run.record().config
    assert "not run" in results.row("CE", config, None)
    results.add(plain_run, "a laptop")
    assert f"| CE | {100 * plain_run.result()['top1']:.1f} | 1 | - |" in results.row("CE", config, None)
