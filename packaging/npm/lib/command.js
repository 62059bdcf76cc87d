// The `settee` command that came with this package.
/* global __dirname */

const { existsSync } = require('node:fs')
const { join, resolve } = require('node:path')
const process = require('node:process')

/** Settee did not start, has stopped, or refused a call. The message says why. */
class SetteeError extends Error {
  name = 'SetteeError'
}

/**
 * Where the package keeps the command for a system, such as `linux-x64`.
 * @param {string} system
 * @returns {string}
 */
function placeOf(system) {
  return join('binaries', system, system.startsWith('win32') ? 'settee.exe' : 'settee')
}

/**
 * The command's path: `SETTEE_BINARY` if that is set, and otherwise this package's own.
 * @returns {string}
 */
function binary() {
  if (process.env.SETTEE_BINARY) return resolve(process.env.SETTEE_BINARY)
  const system = `${process.platform}-${process.arch}`
  const path = join(__dirname, '..', placeOf(system))
  if (existsSync(path)) return path
  throw new SetteeError(`this package has no settee command for ${system}; build one, and name it in SETTEE_BINARY`)
}

/**
 * This process's variables, less those that could name a real cluster, store or password.
 * @returns {Record<string, string | undefined>}
 */
function environment() {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(CB|SETTEE)_/.test(name)))
}

module.exports = { SetteeError, binary, environment, placeOf }
