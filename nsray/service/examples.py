"""Valid example requests for the OpenAPI document."""

STARS = [
    {
        "mass": round(1.1 + 0.06 * index, 2),
        "radius": 12.4 if index < 7 else 11.2,
        "mass_error": 0.03,
        "radius_error": 0.1,
    }
    for index in range(15)
]
CSV = "\n".join([",".join(STARS[0]), *(",".join(map(str, star.values())) for star in STARS)])
NEW_STAR = {"name": "new", "mass": 1.6, "mass_error": 0.05, "radius": 12.2, "radius_error": 0.4}
