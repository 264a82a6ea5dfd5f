"""The STS Benchmark (Cer et al. 2017) and embeddings of its sentences.

``stsb/{train,dev,test}.csv`` have the columns sentence1, sentence2 and score. They are the English
files of https://github.com/PhilipMay/stsb-multi-mt, with that header.
``stsb/translations.csv.gz`` has the columns english, other and split: its distinct sentences beside
their machine translations into German, from the same source.
"""

import csv
import tempfile
from hashlib import sha256
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

BERT = "google-bert/bert-base-uncased"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def read_pairs(data):
    """Return the sentences, pair after pair, with each pair's score and split."""
    sentences, scores, splits = [], [], []
    for split in ("train", "dev", "test"):
        with (Path(data) / "stsb" / f"{split}.csv").open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                sentences += [row["sentence1"], row["sentence2"]]
                scores.append(float(row["score"]))
                splits.append(split)
    return sentences, np.array(scores), np.array(splits)


def translation_vectors(data):
    """Return the training pairs' English and German vectors, and then the test pairs'."""
    frame = pd.read_csv(Path(data) / "stsb" / "translations.csv.gz", keep_default_na=False)
    train, test = frame[frame["split"] == "train"], frame[frame["split"] == "test"]
    fitted, held_out = [], []
    for column, width in (("english", 256), ("other", 320)):
        steps = TfidfVectorizer(sublinear_tf=True), TruncatedSVD(width, random_state=0)
        encoder = make_pipeline(*steps, Normalizer())
        fitted.append(encoder.fit_transform(train[column]))
        held_out.append(encoder.transform(test[column]))
    return *fitted, *held_out


def embed(sentences, model):
    """Return each sentence's mean over tokens of MiniLM's last layer, or of BERT's first and last.

    The model is loaded by name, and the result is kept in the temporary folder.
    """
    distinct, which = np.unique(sentences, return_inverse=True)
    key = sha256("\n".join([model, *distinct]).encode()).hexdigest()[:16]
    path = Path(tempfile.gettempdir()) / f"sktime_ext_embeddings_{key}.npy"
    if not path.exists():
        np.save(path, _embed(distinct.tolist(), model))
    return np.load(path)[which]


def _embed(sentences, name):
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
    by_length = np.argsort([len(tokens) for tokens in tokenizer(sentences)["input_ids"]])
    embeddings = np.empty((len(sentences), model.config.hidden_size), np.float32)
    for rows in np.array_split(by_length, 1 + len(sentences) // 64):
        batch = tokenizer([sentences[row] for row in rows], padding=True, return_tensors="pt")
        with torch.inference_mode():
            layers = model(**batch, output_hidden_states=True).hidden_states
        tokens = layers[-1] if name == MINILM else (layers[1] + layers[-1]) / 2
        mask = batch["attention_mask"][..., None]
        embeddings[rows] = ((tokens * mask).sum(1) / mask.sum(1)).numpy()
    return embeddings
