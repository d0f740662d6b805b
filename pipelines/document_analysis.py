"""Summarise documents: split each into chunks, analyse the chunks in parallel, report in order.

    python pipelines/document_analysis.py notes/ essay.txt --checkpoint ck/ --output summary.json

To use a model, replace `analyse`. Up to `--concurrency` calls overlap, and failures are retried.
With `--checkpoint`, the same command continues where the last run stopped. If the documents
or this file have changed, it starts again.
"""

import argparse
import hashlib
import json
import operator
import re
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, TypedDict

from distributed import Client

from bsp_dask.errors import Error
from bsp_dask.workflow import START, ParquetSaver, RetryPolicy, Send, StateGraph

COMMON = re.compile(
    "about|after|also|and|are|because|been|before|but|can|does|each|every|for|from|had|has|have|"
    "into|its|more|not|once|one|only|other|our|over|she|should|than|that|the|their|them|then|"
    "there|they|this|too|until|was|were|what|when|where|which|while|who|will|with|would|you|your"
)


class State(TypedDict):
    documents: dict[str, str]  # text by path
    findings: Annotated[list[dict], operator.add]


def analyse(text: str) -> dict:
    """The most frequent words, and the sentence that carries most of the text's words (Luhn)."""
    counts = Counter(terms(text))
    sentences = re.split(r"(?<=[.!?])\s+", text)
    best = max(sentences, key=lambda sentence: sum(counts[t] - 1 for t in set(terms(sentence))))
    return {"summary": best, "keywords": [word for word, _ in counts.most_common(3)]}


def terms(text: str) -> list[str]:
    return [word for word in re.findall(r"\w{3,}", text.lower()) if not COMMON.fullmatch(word)]


def chunks(text: str, least: int = 60, most: int = 400) -> list[str]:
    """Whole paragraphs, gathered up to `least` words. A chunk is cut only at `most` words."""
    pieces, words = [], []
    for paragraph in re.split(r"\n\s*\n", text):
        words += paragraph.split()
        if len(words) >= least:
            pieces += [words[start : start + most] for start in range(0, len(words), most)]
            words = []
    return [" ".join(piece) for piece in [*pieces, words] if piece]


def split(state: State) -> list[Send]:
    return [
        Send("examine", {"document": path, "chunk": number, "text": chunk})
        for path, text in state["documents"].items()
        for number, chunk in enumerate(chunks(text), 1)
    ]


def examine(chunk: dict) -> dict:
    finding = analyse(chunk.pop("text"))
    return {"findings": [chunk | finding]}


def read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise Error(f"{path} is not UTF-8 text. Save it as UTF-8, or leave it out.") from None


def run(paths: list[Path], checkpoint: str | None, concurrency: int) -> list[dict]:
    files = []
    for path in paths:
        files += sorted([*path.rglob("*.txt"), *path.rglob("*.md")]) if path.is_dir() else [path]
    if not files:
        raise Error(f"There is no .txt or .md file in {paths[0]}. Name the files themselves.")
    documents = {str(file): read(file) for file in files}

    graph = StateGraph(State).add_node(examine, retry_policy=RetryPolicy())
    graph.add_conditional_edges(START, split)
    app = graph.compile(ParquetSaver(checkpoint) if checkpoint else None, name="documents")

    # The thread is named by a hash of the documents and this code, so no stale finding is reused.
    job = hashlib.sha256(json.dumps(documents).encode() + Path(__file__).read_bytes()).hexdigest()
    config = {"configurable": {"thread_id": job}, "max_concurrency": concurrency}
    begun = checkpoint and app.get_state(config).values
    return app.invoke(None if begun else {"documents": documents}, config)["findings"]


def main() -> None:
    sample = Path(__file__).parents[1] / "data" / "documents"
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("paths", nargs="*", type=Path, default=[sample], help="files or folders")
    parser.add_argument("--output", type=Path, default="out/document_analysis.json")
    parser.add_argument("--scheduler", help="address of a Dask scheduler; threads if left out")
    parser.add_argument("--checkpoint", help="folder or URL in which to save finished chunks")
    parser.add_argument("--concurrency", type=int, default=32, help="chunks analysed at once")
    args = parser.parse_args()
    if args.paths == [sample] and not sample.is_dir():
        parser.error("give the documents; the sample is only in a clone of the repository")
    try:
        args.output.parent.mkdir(parents=True, exist_ok=True)
        with Client(args.scheduler) if args.scheduler else nullcontext():
            findings = run(args.paths, args.checkpoint, args.concurrency)
        args.output.write_text(json.dumps(findings, indent=2, ensure_ascii=False) + "\n", "utf-8")
    except (Error, OSError) as error:
        raise SystemExit(f"Error: {error}") from None
    print(f"Wrote the findings on {len(findings):,} chunks to {args.output}")


if __name__ == "__main__":
    main()
