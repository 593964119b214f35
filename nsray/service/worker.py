"""Two job queues for the inference deployment, with progress reports and cancellation."""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fastapi import HTTPException

from nsray.errors import InfrastructureError, InputError
from nsray.service import inference_jobs
from nsray.service.batching import ConcurrencyLimiter, JobProgress
from nsray.service.page import downloads, file_import, text_import
from nsray.service.page.analysis import PageJobs
from nsray.service.relay import PROGRESS_STATUS, Event

MAX_RUNNING_JOBS, MAX_QUEUED_JOBS = 2, 6  # Of the jobs that sample
MAX_SHORT_JOBS = 32
JOB_TIMEOUT_SECONDS = 120
_PROGRESS_INTERVAL_SECONDS = 0.2
_NICENESS = 10  # About a tenth of the default CPU weight

Job = Callable[[Any, JobProgress], Any]


class Worker:
    """Runs jobs on threads, with separate queues for short jobs and for those that sample."""

    def __init__(self) -> None:
        page = PageJobs()
        self.short_jobs: dict[str, Job] = {
            "setup": page.get_setup,
            "preview": page.compute_preview,
            "paste": text_import.import_text,
            "drop": file_import.import_files,
            "stars": downloads.build_stars_file,
        }
        self.long_jobs: dict[str, Job] = {
            "infer": inference_jobs.run_inference,
            "compare": inference_jobs.run_comparison,
            "result": page.compute_result,
            "fit": page.compare_models,
            "download": page.build_download,
        }
        self.short_queue = ConcurrencyLimiter(MAX_SHORT_JOBS), ThreadPoolExecutor(4)
        # Samplers use every core, so they run at a lower priority than scores and previews.
        samplers = ThreadPoolExecutor(MAX_RUNNING_JOBS, initializer=os.nice, initargs=(_NICENESS,))
        self.long_queue = ConcurrencyLimiter(MAX_RUNNING_JOBS + MAX_QUEUED_JOBS), samplers

    async def run(self, name: str, request: Any) -> AsyncGenerator[Event]:
        """Run a job. Closing the generator cancels it.

        Parameters
        ----------
        name : str
            A key of `short_jobs` or `long_jobs`.
        request : Any
            The job's validated request body.

        Yields
        ------
        Event
            Progress events for a long job, then the response: 200, 422 for an `InputError` or a
            timeout, 429 for a full queue, or 503 for an `InfrastructureError`.
        """
        limiter, executor = self.long_queue if name in self.long_jobs else self.short_queue
        job, progress = (self.short_jobs | self.long_jobs)[name], JobProgress(JOB_TIMEOUT_SECONDS)
        try:
            with limiter.acquire():
                loop = asyncio.get_running_loop()
                future = loop.run_in_executor(executor, _execute_job, job, request, progress)
                try:
                    while name in self.long_jobs and not future.done():
                        yield Event.from_json(
                            PROGRESS_STATUS, {"stage": progress.stage, "done": progress.fraction}
                        )
                        await asyncio.wait([future], timeout=_PROGRESS_INTERVAL_SECONDS)
                    response = await future
                finally:
                    progress.is_cancelled = True
                    future.cancel()
        except HTTPException as error:
            response = Event.from_json(error.status_code, {"detail": error.detail})
        yield response


def _execute_job(job: Job, request: Any, progress: JobProgress) -> Event:
    progress.start()
    try:
        result = job(request, progress)
    except (InputError, TimeoutError) as error:
        return Event.from_json(422, {"detail": str(error)})
    except InfrastructureError as error:
        return Event.from_json(503, {"detail": str(error)})
    return result if isinstance(result, Event) else Event.from_json(200, result)
