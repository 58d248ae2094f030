extends RefCounted
## What the shopkeeper understands from the start: her answer to each intent, and ways to say it.

const OTHER := "Something else"
const ANSWERS: Dictionary[String, String] = {
	"Greet": "Welcome, traveller! Mind the cat.",
	"Buy a weapon": "Good steel, fresh from the forge. Forty gold.",
	"Buy a potion": "The red one mends you. Do not ask about the green one.",
	"Sell": "Put it on the counter, and I will see what it is worth.",
	"Haggle": "You are robbing me! Very well, five gold less.",
	"Leave": "Safe roads. Come back with a heavier purse.",
	OTHER: "I do not follow you. Will you teach me what that means?",
}
const SENTENCES: Dictionary[String, Array] = {
	"Greet": ["Hello there!", "Good morning.", "Hi, how are you?", "Greetings, shopkeeper."],
	"Buy a weapon":
	[
		"I need a sword.",
		"Show me your weapons.",
		"Do you sell axes?",
		"I want a bow to fight with."
	],
	"Buy a potion":
	[
		"One healing potion, please.",
		"I am wounded and need medicine.",
		"Have you got any elixirs?",
		"I need a cure for poison.",
	],
	"Sell":
	[
		"I want to sell this.",
		"Will you buy my old gear?",
		"What would you pay for my loot?",
		"I have some goods to trade in.",
	],
	"Haggle":
	["That is too expensive.", "Can I get a discount?", "Lower the price.", "Make it cheaper."],
	"Leave": ["Goodbye.", "I have to go now.", "See you later!", "That is all, thanks."],
	OTHER:
	[
		"The sky is blue today.",
		"My brother plays the flute.",
		"What is seven times eight?",
		"Cats sleep all day.",
		"Who won the war?",
		"Purple banana.",
	],
}
