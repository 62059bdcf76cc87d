// The login form. It covers the page and leaves that as it is.

import { logIn } from './lib/api.js'
import { fill, h } from './lib/dom.js'
import { messageOf, notice } from './lib/widgets.js'

/** @type {Promise<string> | undefined} */
let asking

/**
 * Resolves with the user's name once they have logged in. Calls that come together share one form.
 * @param {string} [previous] The user whose session has ended.
 */
export function askForLogin(previous) {
  asking ??= new Promise((resolve) => {
    const user = h('input', { name: 'user', autocomplete: 'username', required: true, value: previous ?? 'Administrator' })
    const password = h('input', { type: 'password', autocomplete: 'current-password', required: true, autofocus: true })
    const problem = h('div', {}, previous !== undefined && notice('info', 'Your session has ended. Log in to go on.'))
    /** @param {Event} event */
    async function submit(event) {
      event.preventDefault()
      try {
        await logIn(user.value, password.value)
      } catch (error) {
        fill(problem, notice('bad', messageOf(error)))
        return password.select()
      }
      asking = undefined
      dialog.close()
      dialog.remove()
      resolve(user.value)
    }
    const form = h(
      'form',
      { submit },
      h('h1', {}, h('img', { src: 'icon.svg', alt: '' }), 'Settee'),
      h('label', {}, 'Username', user),
      h('label', {}, 'Password', password),
      problem,
      h('button', { class: 'primary' }, 'Log in'),
      h('p', { class: 'faint' }, 'Use the login that the SDKs use. Until one is set, it is Administrator with “password”.'),
    )
    const dialog = h('dialog', { class: 'login', 'aria-label': 'Log in' }, form)
    // Escape closes a dialog, and there would be nothing behind it to use.
    dialog.addEventListener('close', () => dialog.isConnected && dialog.showModal())
    document.body.append(dialog)
    dialog.showModal()
  })
  return asking
}
