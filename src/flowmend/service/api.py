"""The JSON API and the dashboard's files. Each handler runs on the engine's own thread."""

import asyncio
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from prometheus_client import generate_latest

from flowmend.errors import FlowmendError, InputError
from flowmend.service import shapes
from flowmend.service.advisor import Advisor
from flowmend.service.engine import Engine
from flowmend.service.health import Metrics, health_of
from flowmend.service.settings import Settings
from flowmend.service.store import QUALITIES, Step, text

_MOST_EXPORTED = 200_000  # rows
_PAGES = {"/": "index.html", "/style.css": "style.css", "/icon.svg": "icon.svg"} | {
    f"/{name}.js": f"{name}.js" for name in ("app", "draw", "words")
}
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
Limit = Annotated[int, Query(ge=1, le=1000)]
Number = Annotated[int, Query(ge=0, le=2**62)]


def app_of(settings: Settings, engine: Engine, advisor: Advisor) -> FastAPI:
    # FastAPI's own pages of documentation load their scripts from elsewhere.
    app = FastAPI(title="flowmend", version="1", docs_url=None, redoc_url=None)
    app.state.tamperings = []
    for path, name in _PAGES.items():
        _add_page(app, path, name)

    @app.exception_handler(FlowmendError)
    async def failed(request: Request, error: FlowmendError) -> Response:
        return JSONResponse({"detail": str(error)}, 422 if isinstance(error, InputError) else 409)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        """FastAPI's own answer repeats the input, and fails if JSON cannot hold that."""
        said = [{key: item[key] for key in ("loc", "msg", "type")} for item in error.errors()]
        return JSONResponse({"detail": said}, 422)

    def known(tag: str) -> str:
        if tag not in engine.tags:
            raise HTTPException(404, f"The tag {tag!r} is unknown.")
        return tag

    def who(action: shapes.Action) -> str:
        return " as ".join(filter(None, [action.who, settings.tables.web.username])) or "operator"

    @app.get("/health", responses={503: {"model": shapes.Health}})
    async def health(response: Response) -> shapes.Health:
        """503 while something is wrong."""
        found = health_of(engine)
        response.status_code = 200 if found.ok else 503
        return found

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(Metrics(engine)), media_type="text/plain; version=0.0.4")

    @app.get("/api/trusted")
    async def trusted(tag: str | None = None) -> shapes.Latest:
        """The last sample's trusted values, of all tags or of one."""
        rows = engine.recent[-1].rows() if engine.recent else []
        wanted = engine.tags if tag is None else [known(tag)]
        return shapes.Latest(state=engine.state, rows=[r for r in rows if r["tag"] in wanted])  # type: ignore[misc]

    @app.get("/api/value", responses={409: {"description": "There is no estimate now"}})
    async def value(at: str) -> shapes.Value:
        """The estimate at any place, now. `at` is `x,y[,z]` in a flow, or an id in a network."""
        if not engine.recent:
            raise HTTPException(409, "No reading has arrived yet.")
        stamp, state = engine.recent[-1].stamp, engine.state
        return shapes.Value(time=stamp, state=state, values=await advisor.value(at))

    @app.get("/api/horizons")
    async def horizons(also_lost: str | None = None) -> dict[str, shapes.Horizon]:
        """How much longer each stand-in can be trusted, now or if one more tag were lost."""
        return await advisor.horizons(also_lost and known(also_lost))

    @app.get("/api/series")
    async def series(tag: str, limit: Annotated[int, Query(ge=1, le=600)] = 300) -> shapes.Series:
        """A tag's latest samples."""
        index, steps = engine.tags.index(known(tag)), list(engine.recent)[-limit:]
        return shapes.Series.model_validate(
            {
                "seconds": [step.time for step in steps],
                "time": [step.stamp for step in steps],
                "reading": [step.readings[index] for step in steps],
                "value": [step.values[index] for step in steps],
                "std": [step.stds[index] for step in steps],
                "quality": [QUALITIES[step.qualities[index]] for step in steps],
            }
        )

    @app.get("/api/trusted.csv", response_class=Response)
    async def export(after: Number | None = None) -> Response:
        """Up to 200,000 stored rows: the latest, or those `after` a step's number. The header
        Last-Step gives the number of the last."""
        count, steps = _MOST_EXPORTED // len(engine.tags), list[Step]()
        last = engine.number - count if after is None else after
        while more := engine.store.steps(last, min(count - len(steps), 50)):
            steps, last = steps + more, more[-1].number
            await asyncio.sleep(0)
        headers = {"Last-Step": str(max(last, 0)), "Content-Disposition": "attachment"}
        return Response(await asyncio.to_thread(_csv, steps), 200, headers, "text/csv")

    @app.get("/api/events", response_model=list[shapes.Event])
    async def events(limit: Limit = 100, before: Number = 2**62) -> Any:
        """Open events first, and then the newest. `before` is an event's number."""
        return engine.events.latest(limit, before)

    @app.post("/api/events/{number}/acknowledge", status_code=204)
    async def acknowledge(number: int, action: shapes.Action) -> None:
        if not (
            0 < number <= engine.events.count
            and engine.events.acknowledge(number, who(action), action.note)
        ):
            raise HTTPException(404, f"There is no event {number}.")
        engine.commit()

    @app.post("/api/service", status_code=204)
    async def service(action: shapes.Servicing) -> None:
        """Take a sensor out of service, or put it back. While it is out, its stand-in is used."""
        engine.set_in_service(known(action.tag), action.in_service, who(action), action.note)

    @app.get("/api/journal", response_model=list[shapes.Entry])
    async def journal(limit: Limit = 100) -> Any:
        """What operators did, the newest first, with jumps of the clock and new calibrations."""
        return engine.events.journal(limit)

    @app.get("/api/overview", response_model=shapes.Overview)
    async def overview() -> Any:
        """The sensors, their last values and the service's health."""
        return {
            "name": Path(settings.config.name).name,
            "health": health_of(engine),
            "sensors": _sensors(settings, engine),
            "rows": engine.recent[-1].rows() if engine.recent else [],
            "tamperings": app.state.tamperings,
        }

    @app.get("/api/sketch", response_model=dict[str, Any])
    async def sketch() -> Response:
        """The lines that show the plant, and each tag's place."""
        return Response(text(await advisor.sketch()), media_type="application/json")

    return app


def _add_page(app: FastAPI, path: str, name: str) -> None:
    content = (files("flowmend.service") / "static" / name).read_bytes()

    @app.get(path, include_in_schema=False)
    async def page() -> Response:
        return Response(content, media_type=_TYPES[name.partition(".")[2]])


def _sensors(settings: Settings, engine: Engine) -> list[dict[str, Any]]:
    (state, measured), sensors = engine.progress, settings.config.table.sensors
    tolerances = engine.post.guard.contest.detector.habits.tolerance
    return [
        {
            "tag": tag,
            "measures": sensors[tag].measures,
            "unit": engine.post.units.get(tag, ""),
            "tolerance": tolerance,
            "in_service": tag not in engine.out_of_service,
            "standing_in": state.time - last if state.steps else 0,
            "modbus_address": engine.registers.get(tag),
        }
        for tag, tolerance, last in zip(engine.tags, tolerances, measured, strict=True)
    ]


def _csv(steps: list[Step]) -> bytes:
    import pandas as pd

    from flowmend.readings import write_table

    table = pd.DataFrame(
        [row for step in steps for row in step.rows()], columns=[*shapes.Row.model_fields]
    )
    with TemporaryDirectory() as folder:
        write_table(table, path := Path(folder, "trusted.csv"))
        return path.read_bytes()
