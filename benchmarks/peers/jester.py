"""Time jester on metamodel parameters from stdin. It runs alone, in a Python that has jestertov."""

import json
import sys
import time
from importlib.metadata import version

import jax
import jax.numpy as jnp
from jesterTOV.eos import MetaModel_with_CSE_EOS_model, construct_family

jax.config.update("jax_enable_x64", True)
NAMES = ("K_sat", "Q_sat", "Z_sat", "E_sym", "L_sym", "K_sym", "Q_sym", "Z_sym", "nbreak")
MODEL = MetaModel_with_CSE_EOS_model(nmax_nsat=25, ndat_metamodel=100, ndat_CSE=100)


def solve_stars(row):
    nuclear, node_fractions, cs2 = row[:9], row[9:17], row[17:]
    densities = nuclear[8] + (4 - nuclear[8]) * jnp.append(node_fractions, 1)
    eos = MODEL.construct_eos(dict(zip(NAMES, nuclear, strict=True)), densities, cs2)
    # Its table repeats the break, and rounding there can pass for c_s > 1 and end the curve.
    table = tuple(jnp.delete(column, -100) for column in eos[:5])
    _, mass, radius, _ = construct_family(table, ndat=100, min_nsat=0.75)
    return mass.max(), jnp.interp(1.4, mass, radius)


rows, seconds = jnp.array(json.load(sys.stdin)), {}
one, many = jax.jit(solve_stars), jax.jit(jax.vmap(solve_stars))
for name, work in {"many": lambda: many(rows), "one": lambda: [one(row) for row in rows]}.items():
    jax.block_until_ready(work())  # Compile.
    start = time.process_time()
    jax.block_until_ready(work())
    seconds[name] = (time.process_time() - start) / len(rows)
result = {"version": version("jestertov"), "seconds": min(seconds.values())}
print(json.dumps(result | {"stars": jnp.array(many(rows)).tolist()}))
