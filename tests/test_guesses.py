"""What `predict` wrote is not taken for true labels."""

import pytest

from pyparaling.data.loading import load_data
from pyparaling.settings.common import DataOptions

GUESSED = [
    "id,file,label,p_Sad,p_calm\na,a.wav,Sad,0.9,0.1\n",
    "file,p_1,p_2,label\na.wav,0.9,0.1,1\n",
    "id,file,label,label_p_sad,label_p_calm,arousal\na,a.wav,sad,0.9,0.1,0.3\n",
    "id,file,label,p_sad,p_calm,prediction\na,a.wav,sad,0.9,0.1,calm\n",
    "id,file,speaker,start,end,label,label_source\na,a.wav,,0,1,0.3,predicted\n",
]
TRUE = [
    "id,file,label\na,a.wav,0.53127\n",
    "id,file,label,p_value,p_id\na,a.wav,sad,0.9,1\n",
    "id,file,label,label_source\na,a.wav,0.3,clinician\n",
    "id,file,speaker,fold,label,prediction,p_sad,p_calm\na,a.wav,s,1,sad,calm,0.1,0.9\n",
]


@pytest.mark.parametrize("text", GUESSED)
def test_predicted_labels_count_only_if_the_user_names_them(text, refused, tmp_path):
    (table := tmp_path / "t.csv").write_text(text)
    assert [clip.label for clip in load_data(table)] == [None]
    assert load_data(table, DataOptions(columns={"label": "label"}))[0].label
    assert "answers of predict" in refused("fit", "--model=fbank", table, tmp_path / "out")


@pytest.mark.parametrize("text", TRUE)
def test_other_tables_keep_their_labels(text, tmp_path):
    (table := tmp_path / "t.csv").write_text(text)
    assert load_data(table)[0].label


def test_a_regressors_table_can_be_predicted_again_but_not_fitted(cli, refused, tones, tmp_path):
    (table := tmp_path / "t.csv").write_text(cli("predict", "--no-vad", "arousal-v1", tones.parent / "s0_low0.wav").out)
    assert "answers of predict" in refused("fit", "--regression", table, tmp_path / "out")
    assert cli("predict", "--no-vad", "arousal-v1", table).out == table.read_text()
