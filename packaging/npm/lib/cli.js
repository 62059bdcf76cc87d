#!/usr/bin/env node
// `npx settee`: runs the command, and passes on its signals and its exit status.

const { spawn } = require('node:child_process')
const { constants } = require('node:os')
const process = require('node:process')
const { isatty } = require('node:tty')

const { binary } = require('./command.js')

/** @param {Error} error */
function fail(error) {
  process.stderr.write(`error: ${error.message}\n`)
  process.exit(1)
}

process.on('uncaughtException', fail)
const child = spawn(binary(), process.argv.slice(2), { stdio: 'inherit' })
child.on('exit', (status, signal) => process.exit(signal ? 128 + constants.signals[signal] : status))

// A terminal signals both processes, and a second signal would cut the command's clean-up short.
const isOnTerminal = [0, 1, 2].some(isatty)
for (const signal of /** @type {const} */ (['SIGINT', 'SIGHUP', 'SIGTERM'])) {
  process.on(signal, () => (signal === 'SIGTERM' || !isOnTerminal) && child.kill(signal))
}
